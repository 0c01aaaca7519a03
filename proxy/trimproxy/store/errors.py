"""How the store fails. No message holds a password or a query's parameters."""

from trimproxy.refusal import SetupError


class StoreDown(SetupError):
    """The store is locked, full, gone or too slow for now. A server carries on without it; a command stops."""


class Rejected(StoreDown):
    """The store works, but will never take these values. Trying again does not help."""
