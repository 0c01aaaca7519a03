"""The provider's side of each API that the stub plays, in a module with the name of its dialect."""

from trimproxy.stub.apis import chat, messages, ollama, responses
from trimproxy.stub.serving import Serving

SERVING: dict[str, Serving] = {"chat": chat, "messages": messages, "ollama": ollama, "responses": responses}
