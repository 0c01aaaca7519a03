"""This goes once nothing imports it."""

from trimproxy.dialects import MODELS_PATH

__all__ = ["MODELS_PATH"]
