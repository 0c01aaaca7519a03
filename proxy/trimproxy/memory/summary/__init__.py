"""A model's summary of the dropped messages.

`memory` decides what to summarise and where the summary goes. `summariser` sees to it that each summary is written
once, however many requests want it. `writer` makes the calls to the model.
"""

from trimproxy.memory.summary.memory import Summaries
from trimproxy.memory.summary.summariser import Summariser

__all__ = ["Summaries", "Summariser"]
