"""A stand-in for a model provider, for labs and tests. It needs no key and no network."""

from trimproxy.stub.script import ScriptedReply, load_script
from trimproxy.stub.upstream import DEFAULT_WINDOW, Answer, Stub

__all__ = ["DEFAULT_WINDOW", "Answer", "ScriptedReply", "Stub", "load_script"]
