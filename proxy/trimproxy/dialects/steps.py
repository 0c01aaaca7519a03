"""Joins a request's items into steps and openers, by rewriting the letters of `trimming.kinds`.

Which items cannot do without each other differs from one API to the next, so each dialect picks among these functions.
"""

import re

from trimproxy.trimming.kinds import (
    ASSISTANT,
    DEPENDENT,
    MORE_ASSISTANT,
    MORE_USER,
    REASONING,
    RESULTS,
    USER,
    USER_AFTER_RESULTS,
    USER_BEFORE_RESULTS,
)

# A run of user and system messages is unusual if results touch it, or if it has more than one member.
# These two patterns look behind only after their first letter, because `re` then skips quickly to that letter.
_UNUSUAL_USERS = re.compile("S(?<=[RM]S)S*+U[US]*+|U(?:(?<=[RM]U)|(?=[USRM]))[US]*+")
_AFTER_ASSISTANT = re.compile("[Atc](?<=[Aatc].)")
# Some clients list parallel calls as call, output, call, output, and every one of those calls needs the one reasoning
# item ahead of them. A long run of steps with no reasoning has the same shape and must stay open to a cut, so at most
# eight such calls are joined.
_CALLS_AFTER_REASONING = re.compile("t[Atc]*+(?:R++c++){0,8}")
_JOINED = str.maketrans("Atc", "aaa")


def each_starts_a_step(kinds: str) -> str:
    """Makes a step of every assistant item that has not been joined to another."""
    return kinds.replace(REASONING, ASSISTANT).replace(DEPENDENT, ASSISTANT)


def join_neighbours(kinds: str) -> str:
    """Joins each assistant item to one that comes straight before it."""
    return _AFTER_ASSISTANT.sub(MORE_ASSISTANT, kinds)


def join_dependents(kinds: str) -> str:
    return kinds.replace(DEPENDENT, MORE_ASSISTANT)


def join_calls_to_reasoning(kinds: str) -> str:
    if RESULTS + DEPENDENT not in kinds:
        return kinds
    return _CALLS_AFTER_REASONING.sub(lambda step: ASSISTANT + step[0][1:].translate(_JOINED), kinds)


def tell_users_apart(kinds: str) -> str:
    is_plain_chat = "R" not in kinds and "M" not in kinds and "S" not in kinds.lstrip("S")
    if is_plain_chat and "UU" not in kinds:
        return kinds

    def marked(run: re.Match[str]) -> str:
        if kinds.startswith(("R", "M"), run.end()):
            return run[0].replace(USER, USER_BEFORE_RESULTS)
        if kinds.endswith(("R", "M"), 0, run.start()):
            return run[0].replace(USER, USER_AFTER_RESULTS)
        return USER + run[0][1:].replace(USER, MORE_USER)

    return _UNUSUAL_USERS.sub(marked, kinds)
