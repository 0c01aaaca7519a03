"""A saved conversation, the request that it stands for, and the choice of one among several."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from trimproxy.content import Api
from trimproxy.dialects import DIALECTS, Dialect, dialect_of_body, dialect_of_items, raw
from trimproxy.json_values import Json, as_object, as_text, encode, kind_of
from trimproxy.policy.rules import Policy
from trimproxy.refusal import Refusal, SetupError

if TYPE_CHECKING:
    from trimproxy.explaining.trial import RealCall

MOST_LISTED = 20
_ROLES = ("system", "developer", "user", "assistant", "model", "tool", "function")
# The types of the Responses items that have no role end in one of these.
_ITEM_TYPES = ("_call", "_output", "_request", "_response", "_tools", "reasoning", "item_reference", "compaction")


@dataclass(frozen=True, slots=True)
class SavedConversation:
    where: str  # Errors name it by this place in the text.
    body: bytes  # It is a request, or a bare list of messages.
    api: Api | None = None  # It is set if the format settles it.
    title: str = ""
    updated: float = 0  # It is in seconds since 1970, if an export gives it.
    inherited_steps: int = 0  # A compaction kept this many of the assistant's steps from the conversation before.
    warning: str = ""  # This says what the figures cannot include.
    real_call: "RealCall | None" = None  # A capture says how the server counted the request.

    def as_request(
        self, api: str | None = None, model: str | None = None, policy: Policy | None = None
    ) -> tuple[Dialect, bytes]:
        """Gives the body to send, and its dialect. Raises SetupError.

        `api` counts only if the format has none. With neither, the model and its upstream in the policy help to tell.
        """
        try:
            dialect, body = (DIALECTS[self.api], self.body) if self.api else self._checked(api, model, policy)
            return dialect, raw.with_members(body, {"model": encode(model)}) if model else body
        except Refusal as refusal:
            raise SetupError(f"{self.where}: {refusal.message}") from None

    def _checked(self, api: str | None, model: str | None, policy: Policy | None) -> tuple[Dialect, bytes]:
        saved = raw.value(self.body)
        if isinstance(saved, list):
            dialect = DIALECTS[api] if api else dialect_of_items(saved, model, _upstream_api(policy, model))
            items, body = saved, b'{"%b":%b}' % (dialect.names.items.encode(), self.body)
        else:
            model = model or as_text(saved.get("model"))
            dialect = DIALECTS[api] if api else dialect_of_body(saved | {"model": model}, _upstream_api(policy, model))
            items, body = saved.get(dialect.names.items), self.body
        is_responses = dialect.name == "responses"
        if is_responses and items and isinstance(items, str):
            return dialect, body
        if not items or not isinstance(items, list):
            fix = f" Is `{api}` the right API?" if api else ""
            raise SetupError(f'{self.where} has no messages: "{dialect.names.items}" should be a list of them.{fix}')
        for number, item in enumerate(map(as_object, items), 1):
            if is_responses and _needs_no_role(item, is_in_request=isinstance(saved, dict)):
                continue
            if item.get("role") not in _ROLES:
                cause = f"has the unknown role {as_text(item['role'])[:40]!a}" if item.get("role") else "has no role"
                example = '{"role": "user", "content": "Hi"}'
                raise SetupError(f"{self.where}: message {number} {cause}. It should look like {example}.")
        return dialect, body


def _upstream_api(policy: Policy | None, model: str | None) -> str | None:
    upstream = policy and policy.entry_for(model or "")[1].upstream
    return policy.upstreams[upstream].api if policy and upstream else None


def is_message(value: object) -> bool:
    """Says whether this is a message, or another item of a request's history, in any API."""
    fields = as_object(value)
    return "role" in fields or kind_of(fields).endswith(_ITEM_TYPES)


def _needs_no_role(item: Json, *, is_in_request: bool) -> bool:
    """Says whether this Responses item is not a message. An unknown type is trusted only inside a request."""
    kind = kind_of(item)
    if not kind:
        return item.keys() - {"type"} == {"id"}  # Such an item refers to a stored one.
    return kind.endswith(_ITEM_TYPES) or (is_in_request and kind != "message" and "content" not in item)


def choose(conversations: list[SavedConversation], wanted: str | None = None) -> int:
    """Gives the place of the conversation with this number, or with these words in its title. Raises SetupError.

    With neither it is the newest, or the last where no times are saved.
    """
    places = sorted(range(len(conversations)), key=lambda at: (conversations[at].updated, at), reverse=True)
    if wanted is None:
        return places[0]
    words = wanted.strip().casefold()
    titles = [conversation.title.casefold() for conversation in conversations]
    found = (
        [at for at in places if str(at + 1) == words]
        or [at for at in places if titles[at] == words]
        or [at for at in places if words in titles[at]]
    )
    if len(found) == 1:
        return found[0]
    cause = f"{len(found):,} titles have {wanted!r}" if found else f"No conversation has the number or title {wanted!r}"
    listed = [f"\n  {label(conversations, at)}" for at in (found or places)[:MOST_LISTED]]
    raise SetupError(f"{cause}. Give a number from 1 to {len(conversations)}. Newest first:{''.join(listed)}")


def label(conversations: list[SavedConversation], at: int) -> str:
    """Names a conversation by its number and title, with no character that a terminal would act on."""
    conversation = conversations[at]
    return f"{at + 1}, {conversation.title[:80]!r}" if conversation.title else f"{at + 1} ({conversation.where})"
