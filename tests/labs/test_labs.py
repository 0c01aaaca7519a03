import json
import shutil
import subprocess
import sys

import pytest

from tests.harness import PATIENCE, ROOT, Proxy, environment
from tests.labs.pages import EXAMPLE, printed_by
from tests.needs import lacking

LABS = ROOT / "docs" / "labs"
PAGES = [*sorted(LABS.glob("*.md")), ROOT / "docs" / "replay.md", ROOT / "docs" / "stub.md"]
EXAMPLES = [
    pytest.param(*example, id=f"{page.stem}-{number}")
    for page in PAGES
    for number, example in enumerate(EXAMPLE.findall(page.read_text()), 1)
]


@pytest.fixture(scope="module")
def proxy(tmp_path_factory):
    folder = tmp_path_factory.mktemp("labs")
    shutil.copytree(LABS, folder, dirs_exist_ok=True, ignore=shutil.ignore_patterns("*.sqlite*"))
    with Proxy(folder) as started:
        yield started


def require(command):
    for program in ("curl", "node"):
        if program in command and not shutil.which(program):
            lacking(f"{program} is not installed")


@pytest.mark.parametrize(("command", "expected"), EXAMPLES)
def test_a_command_prints_what_its_page_says(proxy, command, expected):
    require(command)
    assert printed_by(command, proxy.folder, proxy.origin) == expected


def test_every_command_of_a_lab_is_checked():
    labs = [page.read_text() for page in LABS.glob("[1-9]*.md")]
    assert len(labs) == 5
    for lab in labs:
        assert lab.count("```sh") == len(EXAMPLE.findall(lab)) > 0
        assert all(f"\n## {part}\n" in lab for part in ("Task", "Expected output", "Solution"))


def test_the_table_to_count_by_hand_is_the_file():
    page = (LABS / "1-count-and-trim.md").read_text()
    for number, message in enumerate(json.loads((LABS / "bakery.json").read_bytes())["messages"], 1):
        assert f"| {number} | {message['role']} | {message['content']} | {len(message['content'])} |" in page


def test_the_worked_bill_follows_from_the_printed_totals():
    page = (LABS / "4-moving-cut.md").read_text()
    totals = [line.split()[1:] for line in page.splitlines() if line.startswith("total ")]
    for model, (prompt, cached) in zip(("sliding", "stepped", "full"), totals, strict=True):
        fresh, cached = int(prompt) - int(cached), int(cached)
        assert f"| `{model}` | {fresh:,} × 10 + {cached:,} | ${(10 * fresh + cached) / 1e6:.4f} |" in page


@pytest.mark.parametrize("client", [[sys.executable, "ask.py"], ["node", "ask.mjs"]], ids=["python", "node"])
@pytest.mark.parametrize(
    ("args", "cause"),
    [([], "FILE [MODEL"), (["absent.json"], "Cannot read absent.json"), (["bakery.json", "m" * 600], "is longer than")],
    ids=["usage", "file", "refusal"],
)
def test_a_client_names_the_cause_of_a_failure(proxy, client, args, cause):
    require(client)
    env = environment(proxy.folder, {"TRIMPROXY_URL": proxy.origin, "no_proxy": "127.0.0.1"})
    done = subprocess.run([*client, *args], cwd=proxy.folder, env=env, capture_output=True, text=True, timeout=PATIENCE)
    assert done.returncode == 1 and cause in done.stderr and done.stderr.count("\n") == 1
