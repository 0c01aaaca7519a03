"""A model's summary of the dropped messages.

A summary is kept under a **key**: a hash of its **author** (the tenant, the model and its instructions) and of every
message that it **covers**. So a request can only find summaries of messages that it holds itself, and the keys of a
history's beginnings lead to the latest summary to extend, with no session id.

memory       what to summarise for a request, and where the summary goes
sliding      which messages to cover, when a client keeps changing how its history begins
assignment   one summary that is wanted, and its keys
summariser   has each summary written once, however many requests want it
archive      the finished summaries, in memory and in the store
writer       the calls to the model
question     what the model is asked
failures     whose fault a failed call is, and how long to wait before the next
"""

from trimproxy.memory.summary.memory import Summaries
from trimproxy.memory.summary.summariser import Summariser

__all__ = ["Summaries", "Summariser"]
