"""What each budget would have cost, from the ledger's counts alone.

A **thread** is a run of requests whose histories extend each other. A conversation has several if it has subagents,
or if its client compacted it. The **head** is the instructions and tools, which no cut removes.

`threads` reads them from the ledger, `cuts` has the planner cut them, `bills` prices the result, and `advising`
compares the budgets.
"""
