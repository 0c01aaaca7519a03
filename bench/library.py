"""What `trimproxy.trim` costs beside LangChain's and LiteLLM's `trim_messages`, on histories that grow.

    python -m bench.library [--write]

Each call has two more messages than the one before. The first call loads the tokenizer and fills any cache, so it is
left out. A figure is the mean CPU time of the others.
"""

import json
import os
import subprocess
import sys
from itertools import chain, islice
from pathlib import Path
from statistics import mean

from bench import page, peers
from bench.conversations import MODEL, Author, Json, Kind

TIMING = Path(__file__).with_name("library_timing.py")
# Each is a kind of history, its length in messages, and a budget.
WORKLOADS: dict[str, tuple[Kind, int, int]] = {
    "Chat, 20 messages, fits": ("chat", 20, 8000),
    "Chat, 500 messages, 8k": ("chat", 500, 8000),
    "Agent, 500 messages, 8k": ("agent", 500, 8000),
    "Agent, 500 messages, 100k": ("agent", 500, 100_000),
}
TRIMMERS = {
    "trimproxy": "trimproxy",
    "langchain": "LangChain, approximate",
    "langchain-objects": "LangChain, approximate, given its own objects",
    "langchain-tiktoken": "LangChain, tiktoken",
    "litellm": "LiteLLM",
}


def history(kind: Kind, length: int) -> list[Json]:
    return list(islice(chain.from_iterable(Author(f"library-{kind}").steps(kind)), length))


def milliseconds(name: str, kind: Kind, length: int, budget: int, calls: int) -> float:
    lengths = range(length, length + 2 * calls + 1, 2)
    job = {"name": name, "model": MODEL, "budget": budget, "lengths": list(lengths)}
    done = subprocess.run(
        [sys.executable if name == "trimproxy" else peers.libraries(), "-P", TIMING],
        input=json.dumps(job | {"messages": history(kind, lengths[-1])}),
        env=os.environ | peers.LITELLM_OFFLINE,
        stdout=subprocess.PIPE,
        text=True,
        check=True,
    )
    return 1000 * mean(json.loads(done.stdout)[1:])


def main() -> None:
    parser = page.parser(__doc__)
    parser.add_argument("--calls", type=int, default=20, help="timed calls on each history")
    parser.add_argument("--peers", nargs="*", choices=list(TRIMMERS)[1:], default=list(TRIMMERS)[1:])
    parser.add_argument("--only", default="", help="run only the histories with this in their name")
    options = parser.parse_args()

    rows = []
    for title, workload in WORKLOADS.items():
        if options.only not in title:
            continue
        page.progress(title)
        ours = milliseconds("trimproxy", *workload, options.calls)
        theirs = [milliseconds(name, *workload, options.calls) for name in options.peers]
        rows.append([title, page.figure(ours), *[f"{page.figure(ms)} ({page.figure(ms / ours)}×)" for ms in theirs]])
    headings = ["CPU ms a call", *[TRIMMERS[name] for name in ("trimproxy", *options.peers)]]
    page.publish("library", [page.table(headings, rows)], write=options.write)


if __name__ == "__main__":
    main()
