"""Where to cut a history, and what crosses the cut. This package is pure: it has no I/O and knows no wire format.

The **head** is the instructions that lead, and all that the provider has already compacted. It is always sent.
The **room** is the tokens that the budget leaves beside the head and the tools.
A **step** is one act of the assistant's, with its reasoning, its calls and all their results.
An **opener** is a run of user messages, and a **turn** is an opener with all that follows it.
A **unit** is an opener or a step. It may be shortened, but is never split.
The **question** is the newest user message.
The **live request** is the rest of its opener, and the newest step or else the answer that the question replies to.
A **pin** is a text that a client or the policy marks as lasting, such as a project's rules.
A **point** is a place where the client asked the model, so that a request ended there.
A **cut** is made at a point. It keeps the **tail**, which is every unit from its `start` on.
It also leaves **free room**, and stands for a **period**: until the history has grown by that much.
Across the cut, a message is **carried** as itself, or **quoted** as text in the **history block**.
That block also holds the **extract**: short **lines** that stand for the messages that are dropped.
A **claim** is one thing that a cut keeps, and its **share** is the most of the room that it may take.
Under the **textbook settings**, such as `step: 0`, a cut frees no room, and so is made anew for each request.

Read `claims` first. `schedule` says at which point the latest cut was made, and `cutter` has each claim's source.
"""
