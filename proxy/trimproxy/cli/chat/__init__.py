"""A terminal chat. It is a client of the server's own exchange, with no socket between them."""
