"""What each call cost, and what trimming saved.

A **call** is a client's request or a summariser's. For each, the server hands `ledger` a `Record`. A background thread
then prices it (`priced_call`), finds its conversation (`linking`) and works out its saving (`savings`). Last, `booking`
writes the call's row, and adds it to the totals from which `reading` and `conversations` make the reports.
"""
