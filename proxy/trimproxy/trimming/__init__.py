"""Where to cut a history, and what crosses the cut. This package is pure: it has no I/O and knows no wire format.

The **head** is the instructions that lead, and all that the provider has already compacted. It is always sent.
A **step** is one act of the assistant's, with its reasoning, its calls and all their results.
An **opener** is a run of user messages, and a **turn** is an opener with all that follows it.
A **unit** is an opener or a step. It may be shortened, but is never split.
A **point** is a place where the client asked the model, so that a request ended there.
A **cut** is made at a point. It keeps the **tail**, which is every unit from its `start` on.
Across the cut, a message is **carried** as itself, or **quoted** as text in the history block.
The **room** is the tokens that the budget leaves beside the head and the tools.

`schedule` says at which point the latest cut was made. There, `live` finds what the model is working on, `shares`
divides the room, and `cutter` picks the messages.
"""
