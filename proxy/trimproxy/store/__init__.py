"""What outlives a request: summaries, facts, the ledger and learnt numbers, in SQLite or PostgreSQL.

`database` has the `Store`, which runs every transaction. `schema` has the tables, and `migrations` brings an older
store up to date.
"""
