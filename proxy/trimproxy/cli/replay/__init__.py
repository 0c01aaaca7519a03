"""Saved conversations, sent again request by request through the offline pipeline, under several strategies."""
