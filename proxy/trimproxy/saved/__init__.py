"""Finds the conversations in text that a user saved or pasted. It does no I/O.

An entry is one JSON value of the text: a line of JSON Lines, or an item of a list of conversations.
A format is one program's way to write them. `formats.py` has the table, and each format has a file of its own.
The live branch is what is left of a conversation without the messages that were edited, retried or rewound.

Every format's reader gives a `SavedConversation`, which is the request that the program would send next.
"""

from trimproxy.saved.conversation import SavedConversation, choose, label
from trimproxy.saved.formats import FORMS, Findings, read

__all__ = ["FORMS", "Findings", "SavedConversation", "choose", "label", "read"]
