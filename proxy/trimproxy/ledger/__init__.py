"""What each call cost, and what trimming saved.

A *call* is a client's request or a summariser's. The server hands over a `Record`; a background thread prices it,
*links* it to its conversation and *books* it: one row, and additions to the totals that reports read.
"""
