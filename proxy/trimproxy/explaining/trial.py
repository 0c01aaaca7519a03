"""What the pipeline would do to a saved request. Nothing is sent or stored, and the stub writes any summary."""

from collections.abc import Mapping
from contextlib import aclosing
from typing import Any

from trimproxy import saved
from trimproxy.budgets.windows import ServedModels
from trimproxy.dialects import Dialect
from trimproxy.explaining import notes
from trimproxy.explaining.explanation import Explanation, describe_messages, figures_of, worded
from trimproxy.fitting.prompt import Prompt
from trimproxy.offload import LARGE_TO_TOKENISE, offload
from trimproxy.pipeline import Pipeline
from trimproxy.policy.overriding import with_rules
from trimproxy.policy.rules import Policy
from trimproxy.refusal import Refusal
from trimproxy.stub.sender import StubSender
from trimproxy.upstream.call import Call


async def explain(
    policy: Policy,
    pasted: bytes,
    api: str | None = None,
    overrides: Mapping[str, Any] | None = None,
    model: str | None = None,
    served: ServedModels | None = None,
) -> Explanation:
    """Explains the newest conversation in pasted text. Raises SetupError if it has none, and as `explain_request`."""

    def read() -> tuple[Dialect, bytes, list[str]]:
        conversations, left_out = saved.read(pasted.decode(), "The text")
        newest = conversations[saved.choose(conversations)]
        remarks = [newest.warning] if newest.warning else []
        if left_out:
            remarks.append(f"Empty or damaged items are left out. The first: {left_out[0]}")
        if len(conversations) > 1:
            remarks.append(f"The text has {len(conversations):,} conversations. This is the newest.")
        if api and newest.api not in (None, api):
            remarks.append(f"A saved conversation of this kind is always read as `{newest.api}`.")
        return *newest.as_request(api, model, policy), remarks

    dialect, body, remarks = await offload(len(pasted) > LARGE_TO_TOKENISE, read)
    explanation = await explain_request(policy, dialect, body, overrides, served)
    explanation.notes += remarks
    return explanation


async def explain_request(
    policy: Policy,
    dialect: Dialect,
    body: bytes,
    overrides: Mapping[str, Any] | None = None,
    served: ServedModels | None = None,
) -> Explanation:
    """Raises a Refusal for a request that cannot be read, and SetupError for a bad override.

    One that the proxy would refuse for its model or its size is explained all the same, with that refusal.
    `served` has the windows that a running server has found.
    """
    is_long = len(body) > LARGE_TO_TOKENISE
    async with aclosing(Pipeline(StubSender(), served=served)) as pipeline:
        call, prompt = await pipeline.read(with_rules(policy, overrides or {}), dialect, body)
        result = await pipeline.fit(call, prompt)
    explanation = await offload(is_long, figures_of, call, prompt, result)
    await offload(is_long, describe_messages, explanation, prompt.request)
    explanation.body = (result.body or prompt.request.body).decode(errors="replace")
    explanation.refusal = _routing_refusal(policy, call, prompt) or explanation.refusal
    explanation.notes += notes.on_trial(call, result)
    return explanation


def _routing_refusal(policy: Policy, call: Call, prompt: Prompt) -> str | None:
    """A trial routes every model, so that it always has figures. This asks the policy as it really is."""
    if call.route.alias:  # The request has been renamed, by an entry that the policy has.
        return None
    try:
        Call.of(policy, call.dialect, call.target, call.caller, prompt.request)
    except Refusal as refusal:
        return worded(refusal)
    return None
