"""Options that several commands take."""

from pathlib import Path
from typing import Annotated, Literal

import typer

Config = Annotated[
    Path | None,
    typer.Option(
        "--config",
        "-c",
        metavar="FILE",
        envvar="TRIMPROXY_CONFIG",
        help="The policy file. Unset: ./policies.yaml, or else the shipped policy.",
    ),
]
Upstream = Annotated[
    str | None,
    typer.Option(
        "--upstream", metavar="URL", help="Send every model here, but the labs'. A name in the policy works too."
    ),
]
Budget = Annotated[
    str | None, typer.Option("--budget", metavar="TOKENS", help="In place of the policy's: 8000, 8k, auto or none.")
]
Api = Annotated[Literal["chat", "messages", "responses"] | None, typer.Option(help="Unset: told from the content.")]
