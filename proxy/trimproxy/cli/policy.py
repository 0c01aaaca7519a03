"""`trimproxy init` and `trimproxy check`: the commands that write a policy file, and that check one."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from trimproxy.cli.options import Budget, Config, Upstream
from trimproxy.cli.printing import print_table
from trimproxy.refusal import SetupError

if TYPE_CHECKING:
    from trimproxy.policy.rules import Policy
    from trimproxy.policy.schema import ModelPolicy


def init(file: Annotated[Path, typer.Argument(help="The file to write.")] = Path("policies.yaml")) -> None:
    """Write a commented policy file to start from."""
    from trimproxy.policy.loading import FILE_NAME, shipped_file

    file = file / FILE_NAME if file.is_dir() else file
    try:
        with file.open("xb") as new:
            new.write(shipped_file().read_bytes())
    except FileExistsError:
        raise SetupError(f"{file} exists already, and is left as it is. Name another file.") from None
    except OSError as error:
        raise SetupError(f"Cannot write {file}: {error.strerror}. Name a file in a writable folder.") from None
    print(f"Wrote {file}. Edit it, then run `trimproxy check` and `trimproxy serve`.")


def check(
    models: Annotated[
        list[str] | None, typer.Argument(help="The models to look up. By default, every entry of the policy.")
    ] = None,
    config: Config = None,
    upstream: Upstream = None,
    budget: Budget = None,
) -> None:
    """Check the policy, and show each model's budget and where it comes from.

    Upstreams are asked for their windows, as the server would ask them.
    """
    import asyncio

    from trimproxy.policy.live import LivePolicy
    from trimproxy.policy.loading import Overrides

    policy = LivePolicy(config, Overrides(upstream, budget)).policy
    rows = asyncio.run(_rows(policy, models))
    print(f"{policy.source} is valid.\n")
    print_table(("model", "upstream", "budget", "from", "tokenizer", "also"), rows, right={2})
    if warnings := _warnings(policy, models):
        print("", *warnings, sep="\n")


def _warnings(policy: "Policy", models: list[str] | None) -> list[str]:
    """Says which clients are disabled, and which models a cap in dollars would refuse."""
    from trimproxy.policy.keys import keys_of
    from trimproxy.policy.rules import is_glob

    warnings = keys_of(policy.clients)[1]
    usual = policy.settings.caps
    caps = [client.cap for client in policy.clients.values()] + ([usual.user, usual.client] if usual else [])
    if any(cap and cap.usd is not None for cap in caps):
        from trimproxy.spending.gate import has_price

        named = models or [name for name in policy.models if not is_glob(name)]
        if unpriced := [name for name in named if not has_price(policy.route(name))]:
            warnings.append(
                f"Under a cap in dollars these are refused, until they have a `price`: {', '.join(unpriced)}."
            )
    return warnings


async def _rows(policy: "Policy", models: list[str] | None) -> list[list[str]]:
    import asyncio
    from functools import partial

    from trimproxy.budgets.budgets import BudgetQuery, Budgets
    from trimproxy.policy.rules import is_glob
    from trimproxy.store.learnt import Learnt
    from trimproxy.stub.sender import StubSender
    from trimproxy.upstream.caller import Caller
    from trimproxy.upstream.http import Http
    from trimproxy.upstream.own_calls import fetch

    async def row(name: str, rules: "ModelPolicy") -> list[str]:
        if is_glob(name) and not models:
            tokens, source = str(rules.budget), "each model's window" if rules.budget == "auto" else "policy"
        else:
            found, source, _ = await budgets.budget(BudgetQuery(policy.route(name), Caller("check", [])))
            tokens = "none" if found is None else f"{found:,}"
        return [name, rules.upstream or "", tokens, source, rules.tokenizer or "by name", _features(rules)]

    entries = {name: policy.route(name).rules for name in models} if models else dict(policy.models)
    if not models and policy.defaults.upstream:
        entries.setdefault("*", policy.defaults)
    http = Http()
    budgets = Budgets(partial(fetch, StubSender(http)), Learnt())
    try:
        return await asyncio.gather(*map(row, entries, entries.values()))
    finally:
        await budgets.close()
        await http.close()


def _features(rules: "ModelPolicy") -> str:
    used = {
        f"sent as {rules.model}": rules.model,
        f"{rules.max_turns} turns": rules.max_turns,
        "extract" if rules.summary == "extract" else "summary": rules.summary,
        "recall" if rules.recall else "no recall": rules.recall is not None,
        "facts": rules.facts,
        "no extract": rules.summary is False,
        "keep_first" if rules.keep_first else "no keep_first": rules.keep_first is not None,
        rules.over_budget: rules.over_budget != "forward",
        "shadow": rules.shadow,
    }
    return ", ".join(name for name, value in used.items() if value)
