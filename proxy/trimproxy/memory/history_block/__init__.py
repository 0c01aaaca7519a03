"""The history block: what the model is told of the messages that a cut removed.

It holds the **quotes** that the cut chose, such as pins and the first request, and the **extract**: a line for each of
the user's other messages, and a **trail** of what the assistant did. All stand in order, each with its speaker.
"""

from trimproxy.memory.history_block.memory import HistoryBlock

__all__ = ["HistoryBlock"]
