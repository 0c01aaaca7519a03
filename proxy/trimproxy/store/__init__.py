"""What outlives a request: summaries, facts, the ledger and learnt numbers, in SQLite or PostgreSQL."""
