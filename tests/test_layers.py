"""Imports point down the list of layers, and nothing below the line reaches the network, the store or the stub."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

import trimproxy

PACKAGE = Path(trimproxy.__file__).parent
ABOVE_THE_LINE = [
    {"__main__"},
    {"cli", "server"},
    {"__init__", "library", "explaining", "saved", "captures"},
    {"pipeline", "exchange"},
    {"memory", "budgets", "ledger", "spending", "stub"},
    {"upstream", "store", "offload", "threads"},
]
BELOW_THE_LINE = [
    {"fitting"},
    {"dialects", "counting", "policy"},
    {"trimming", "content"},
    {"cache", "compression", "json_values", "refusal"},
]
DEPTHS = {part: depth for depth, parts in enumerate(ABOVE_THE_LINE + BELOW_THE_LINE) for part in parts}
FOR_IO = {"aiohttp", "asyncio", "httpx", "socket", "sqlalchemy", "sqlite3", "starlette", "uvicorn"}


def imports_of(file):
    """Those inside functions count too."""
    for node in ast.walk(ast.parse(file.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def files_of(part):
    return [*PACKAGE.glob(f"{part}.py"), *PACKAGE.glob(f"{part}/**/*.py")]


def test_every_part_has_a_layer():
    assert {file.relative_to(PACKAGE).parts[0].removesuffix(".py") for file in PACKAGE.rglob("*.py")} <= DEPTHS.keys()


@pytest.mark.parametrize("part", sorted(DEPTHS))
def test_imports_point_down(part):
    names = {name for file in files_of(part) for name in imports_of(file) if name.startswith("trimproxy.")}
    assert not {name for name in names if DEPTHS.get(name.split(".")[1], DEPTHS["__init__"]) < DEPTHS[part]}


@pytest.mark.parametrize("part", sorted(set().union(*BELOW_THE_LINE)))
def test_what_lies_below_the_line_is_synchronous_and_has_no_network(part):
    for file in files_of(part):
        assert not FOR_IO & {name.split(".")[0] for name in imports_of(file)}, file
        assert "async def" not in file.read_text("utf-8"), file


def test_the_pipeline_loads_no_server_store_or_stub():
    program = "import sys, trimproxy.pipeline; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout.split()
    assert "trimproxy.pipeline" in loaded
    assert not {"aiohttp", "numpy", "sqlalchemy", "starlette", "trimproxy.stub"} & set(loaded)
