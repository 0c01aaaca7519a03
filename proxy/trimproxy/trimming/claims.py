"""What a cut keeps, as one table. A cut goes down it once, and each claim takes what it wants, up to its share.

A share is a part of what the rows above leave, so no two shares can conflict. Four laws follow.

1. Whole if it fits. The live request is shortened only if it exceeds 7/8 of what the question and the pins leave.
2. A cut frees room: its `freed_share`, or at least a third of what the live request leaves, recall and summary aside.
3. One room. A cut sees only the rounded room of its limits, so a warm process and a cold one agree.
4. Over anyway, still usable. If the question alone exceeds the budget, the limits give more room to the same table.

To keep something new, write its source and add its row. A source is a method of `Cutter` or, for lines of text, of
`fitting.extract.Extract`. It is told the most that it may take.
"""

from collections.abc import Callable, Iterable
from functools import partial
from typing import NamedTuple

from msgspec.structs import replace

from trimproxy.trimming.cut import Cut, Limits
from trimproxy.trimming.cutter import Cutter
from trimproxy.trimming.survey import Survey, least_live


class Claim(NamedTuple):
    source: Callable[[Cutter, int], int]  # It returns the tokens that it has taken.
    share: float
    # The textbook settings use this share instead, which is a part of the whole room. A share of 0 skips the row.
    textbook_share: float


# These claims ask by sizes alone. They decide when cuts fall, so they are run for every earlier cut of a history.
BY_SIZE = (
    Claim(Cutter.question, 1, 1),
    Claim(Cutter.live_request_first, 0, 1),
    Claim(Cutter.pins, 3 / 4, 3 / 4),
    Claim(Cutter.whole_live_request, 7 / 8, 0),
    Claim(Cutter.shortened_live_request, 3 / 4, 0),
    Claim(Cutter.first_request_and_context, 1 / 2, 1 / 2),
    Claim(Cutter.later_systems, 0, 1 / 2),
    Claim(Cutter.summary, 1 / 2, 1),
    Claim(Cutter.recall, 1 / 2, 1),
    Claim(Cutter.free_room, 2 / 3, 0),
)
# These may read text, and are run only for the cut that is sent. The tail then gets all that they leave.
BY_TEXT = (
    Claim(Cutter.later_systems, 1 / 3, 0),
    Claim(Cutter.more_live_request, 0, 1),
    Claim(partial(Cutter.extract_lines, source="standing_words"), 1 / 2, 1 / 4),
    Claim(partial(Cutter.extract_lines, source="to_do_list"), 1 / 4, 1 / 4),
    Claim(partial(Cutter.extract_lines, source="other_words_and_trail"), 1 / 2, 1),
)


def freed_at(survey: Survey, point: int, earliest: int = 0) -> int:
    """Says how much room a cut at this point leaves free."""
    cutter = Cutter(survey, survey.live(point, earliest), earliest, survey.limits, by_sizes_alone=True)
    _share_room(cutter, BY_SIZE)
    return cutter.free


def cut_at(survey: Survey, point: int, earliest: int, limits: Limits, set_aside: int = 0) -> Cut:
    """Cuts the request that ended at `point`. It exceeds the room only if nothing more may go.

    The tail starts no sooner than `earliest`, and leaves `set_aside` tokens unused.
    """
    live = survey.live(point, earliest)
    cutter = Cutter(survey, live, earliest, limits)
    _share_room(cutter, BY_SIZE)
    # Where the live request cannot be shortened enough, all else makes way for it, and then less of it is kept.
    for least in [live, *least_live(survey.history, live)] if cutter.left < 0 else ():
        cutter = Cutter(survey, survey.with_links(least, 0), earliest, replace(limits, freed_share=0))
        _share_room(cutter, BY_SIZE)
        if cutter.left >= 0:
            break
    _share_room(cutter, BY_TEXT)
    return cutter.cut(set_aside)


def _share_room(cutter: Cutter, claims: Iterable[Claim]) -> None:
    is_textbook, room = cutter.is_textbook, cutter.limits.room
    for source, share, textbook_share in claims:
        if textbook_share if is_textbook else share:
            most = min(cutter.left, textbook_share * room) if is_textbook else share * cutter.left
            taken = source(cutter, max(0, int(most)))
            cutter.left -= taken
