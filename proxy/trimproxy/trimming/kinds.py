"""Each message's part in a history, as one letter, so that a history can be searched with no Python loop."""

# A message alone shows that it is one of these.
SYSTEM = "S"
USER = "U"
ASSISTANT = "A"
RESULTS = "R"
RESULTS_AND_WORDS = "M"  # The user's own words share a message with tool results.
REASONING = "t"  # An assistant item holds nothing but reasoning.
DEPENDENT = "c"  # An assistant item may depend on the step before it, though results lie between.
COMPACTION = "Z"  # A step stands for all that comes before it.

# Its neighbours then tell these apart. USER is left to start an opener, and ASSISTANT to start a step.
MORE_USER = "u"
USER_AFTER_RESULTS = "v"
USER_BEFORE_RESULTS = "w"
MORE_ASSISTANT = "a"
