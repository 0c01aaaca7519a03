"""What the pipeline does to a request, for `trimproxy explain`, the playground and captures.

explanation  the figures, message by message
notes        the reasons, in words
trial        runs a saved request through the pipeline, with nothing sent or stored
"""

from trimproxy.explaining.explanation import Explanation, as_text, describe_messages, figures_of
from trimproxy.explaining.trial import explain, explain_request

__all__ = ["Explanation", "as_text", "describe_messages", "explain", "explain_request", "figures_of"]
