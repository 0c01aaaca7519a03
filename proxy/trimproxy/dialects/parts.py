"""This goes once nothing imports it."""

from trimproxy.json_values import as_object

__all__ = ["as_object"]
