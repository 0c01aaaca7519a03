"""Picks one of a text's conversations."""

from trimproxy.refusal import SetupError
from trimproxy.saved.conversation import SavedConversation

MOST_LISTED = 20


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
