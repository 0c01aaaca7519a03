"""A stand-in for a model provider, for labs and tests. It needs no key and no network."""

from trimproxy.stub.script import ScriptedReply, load_script
from trimproxy.stub.upstream import DEFAULT_WINDOW, Stub, StubAnswer

__all__ = ["DEFAULT_WINDOW", "ScriptedReply", "Stub", "StubAnswer", "load_script"]
