"""Where to cut a history. Pure: no I/O and no wire format.

The **head** is the instructions that lead, and all that the provider has already compacted. It is always sent.
A **step** is one act of the assistant's, with its reasoning, its calls and all their results.
An **opener** is a run of user messages, and a **turn** is an opener with all that follows it.
A **unit** is kept or dropped whole: an opener or a step.
A **cut** is the unit from which all is kept, and the few earlier messages that are **carried** across it.
The **room** is the tokens that the head and the reserves leave.
"""
