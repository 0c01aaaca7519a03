import json

import pytest
import yaml
from typer.testing import CliRunner

from trimproxy.cli import app

PRICE = {"input": 10, "output": 30, "cache_read": 1}


@pytest.fixture
def replay(tmp_path, monkeypatch):
    """Runs the command on files with these contents, under these rules for the model `m`."""
    monkeypatch.chdir(tmp_path)

    def run(*contents, options=(), as_json=True, **rules):
        entry = {"upstream": "stub", "tokenizer": "chars4", "budget": 200, "price": PRICE, **rules}
        (tmp_path / "policies.yaml").write_text(yaml.safe_dump({"models": {"m": entry}}))
        names = [f"saved{number}.json" for number in range(len(contents))]
        for name, content in zip(names, contents, strict=True):
            (tmp_path / name).write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())
        arguments = ["replay", *names, *options, *["--json"] * as_json]
        printed = CliRunner().invoke(app, arguments, catch_exceptions=False).stdout
        return json.loads(printed) if as_json else printed

    return run
