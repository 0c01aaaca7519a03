"""The README's examples do what it says, and the docs' links lead somewhere."""

import json
import re
import shutil
import sys

import pytest

from tests.harness import ROOT, user
from tests.labs.pages import EXAMPLE, printed_by
from trimproxy.policy.loading import from_bytes

README = (ROOT / "README.md").read_text()


def example(language):
    return re.search(f"```{language}\n(.*?)```", README, re.DOTALL)[1]


def test_the_before_and_after(tmp_path):
    shutil.copytree(ROOT / "docs", tmp_path / "docs")
    [(command, expected)] = EXAMPLE.findall(README)
    assert printed_by(command, tmp_path, "") == expected
    sent = json.loads(printed_by(f"{command.strip()} --json", tmp_path, ""))["body"]
    assert f"```text\n{sent['messages'][1]['content']}\n```" in README


def test_the_library(capsys):
    messages = [user("Hi")]
    exec(re.findall("```python\n(.*?)```", README, re.DOTALL)[1], {"messages": messages})
    assert capsys.readouterr().out == f"{messages}\n"


def test_the_python_client(serve):
    proxy, code = serve(), example("python")
    (proxy.folder / "client.py").write_text(code.replace("http://127.0.0.1:4000", proxy.origin))
    assert printed_by(f"'{sys.executable}' client.py", proxy.folder, "") == code.rpartition("# ")[2]


def test_the_policy():
    upstreams = (ROOT / "policies.yaml").read_text().partition("\nmodels:")[0]
    policy = from_bytes(f"{upstreams}\n{example('yaml')}".encode(), ROOT / "policies.yaml")
    assert policy.route("qwen3").rules.budget == 16_000


def test_serving_with_no_file(serve, upstream):
    options = re.search("^trimproxy serve (.*)", README, re.MULTILINE)[1]
    proxy = serve(None, *re.sub(r"http://\S+", upstream.url, options).split())
    assert proxy.chat([user("Hi")], "any-model").headers["x-trim-budget"] == "8000"


@pytest.mark.parametrize("page", [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))], ids=lambda p: p.name)
def test_links(page):
    for path, _, anchor in (link.partition("#") for link in re.findall(r"\]\((?!http)([^)\s]+)\)", page.read_text())):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall("^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
