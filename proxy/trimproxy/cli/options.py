"""Options that several commands take."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from trimproxy.refusal import SetupError

if TYPE_CHECKING:
    from trimproxy.policy.rules import Policy

Config = Annotated[
    Path | None,
    typer.Option(
        "--config",
        "-c",
        metavar="FILE",
        envvar="TRIMPROXY_CONFIG",
        help="The policy file. By default, ./policies.yaml, or else the policy that ships with trimproxy.",
    ),
]
Upstream = Annotated[
    str | None,
    typer.Option(
        "--upstream",
        metavar="URL",
        help="Send every model to this base URL, or to the policy's upstream of this name. Models on the stub "
        "stay there.",
    ),
]
Budget = Annotated[
    str | None,
    typer.Option(
        "--budget", metavar="TOKENS", help="Use this budget in place of the policy's: 8000, 8k, auto or none."
    ),
]


Api = Annotated[
    Literal["chat", "messages", "responses", "ollama"] | None,
    typer.Option(
        metavar="NAME",
        help="The API that the input is in: chat, messages, responses or ollama. By default, it is recognised "
        "from the content.",
    ),
]
Last = Annotated[str, typer.Option(metavar="TIME", help="How far back to look, such as 30m, 24h, 7d, 2w or all.")]


def policy_without_keys(config: Path | None, upstream: str | None = None, budget: str | None = None) -> "Policy":
    """Loads the policy for a command that needs none of the keys that it names. Raises SetupError."""
    from trimproxy.policy.loading import Overrides, load

    return load(config, Overrides(upstream, budget, needs_keys=False))


def seconds_back(last: str) -> float | None:
    """Reads `--last`, in which None stands for all time. Raises SetupError."""
    from trimproxy.ledger.reading import seconds_in

    try:
        return seconds_in(last)
    except ValueError as error:
        raise SetupError(f"--last {last!r} is not a length of time. {error}") from None
