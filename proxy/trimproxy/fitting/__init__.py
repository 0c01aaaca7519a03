"""Joins a dialect, a counter and the cut: measures a request's messages, and plans what stays."""
