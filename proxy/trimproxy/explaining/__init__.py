"""What the pipeline does to a request, for `trimproxy explain`, the playground and captures.

explanation  the figures, message by message
notes        the reasons, in words
trial        runs a saved request through the pipeline, with nothing sent or stored
"""
