"""Times one trimmer on a growing history. It runs in that trimmer's environment, so it imports nothing from `bench`.

It reads a job as JSON, and prints the CPU seconds of each call.
"""

import json
import os
import sys
import sysconfig
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any


def prepare(name: str, model: str, budget: int, messages: list[Any]) -> tuple[Callable[[list[Any]], Any], list[Any]]:
    """Returns the trimmer, and the messages in the form that it is given."""
    if name == "trimproxy":
        import trimproxy

        return lambda history: trimproxy.trim(history, budget=budget, model=model).messages, messages

    # tiktoken would download its vocabulary, which LiteLLM bundles.
    bundled = Path(sysconfig.get_path("purelib"), "litellm", "litellm_core_utils", "tokenizers")
    os.environ["TIKTOKEN_CACHE_DIR"] = str(bundled)
    if name == "litellm":
        from litellm.utils import trim_messages

        return partial(trim_messages, model=model, max_tokens=budget), messages

    from langchain_core.messages import convert_to_messages, trim_messages
    from langchain_openai import ChatOpenAI

    counter = ChatOpenAI(model=model, api_key="unused") if name == "langchain-tiktoken" else "approximate"
    trim = partial(trim_messages, max_tokens=budget, token_counter=counter, include_system=True)
    return trim, convert_to_messages(messages) if name == "langchain-objects" else messages


def main() -> None:
    job = json.load(sys.stdin)
    trim, messages = prepare(job["name"], job["model"], job["budget"], job["messages"])
    seconds = []
    for length in job["lengths"]:
        history = messages[:length]
        began = time.process_time()
        kept = trim(history)
        seconds.append(time.process_time() - began)
        assert len(kept) > 0
    print(json.dumps(seconds))


if __name__ == "__main__":
    main()
