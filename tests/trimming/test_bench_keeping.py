"""The figures of `python -m bench.keeping`, on a run small enough to work out."""

import gzip
import json
from argparse import Namespace

import pytest

from bench import keeping
from tests.conversations import Round, Said, request
from trimproxy.refusal import SetupError

ROUNDS = [Round(("abc " * 300,), arguments={"path": f"notes/{number % 20:02}.txt"}) for number in range(40)]
RUN = request("chat", [Said("user", "Read the notes twice."), *ROUNDS], "Be brief.") | {"model": "gpt-5.5"}


def report(path, budget=4000):
    return list(keeping.report(Namespace(path=path, budget=budget, model="gpt-5.5", cliffcompaction=False)))


def test_the_whole_history_has_everything_and_is_read_from_the_cache():
    scores = keeping.score([RUN], lambda request: request["messages"], 4000)
    assert set(scores.task) == set(scores.users) == set(scores.calls) == set(scores.next_call) == {1}
    assert len(scores.next_call) == 20, "only the second reading repeats a word"
    assert 0.1 < scores.cost / sum(scores.tokens) < 0.2


def test_the_last_step_alone_has_one_call_and_is_never_cached():
    scores = keeping.score([RUN], lambda request: request["messages"][-2:], 4000)
    assert set(scores.task) == set(scores.users) == set(scores.next_call) == {0}
    assert scores.calls[-1] == 1 / 20
    assert scores.cost / sum(scores.tokens) == pytest.approx(1.25, abs=0.02)


def test_a_file_reads_the_same_wrapped_and_gzipped(tmp_path):
    (tmp_path / "bare.jsonl").write_text(json.dumps(RUN))
    (tmp_path / "wrapped.jsonl.gz").write_bytes(gzip.compress(json.dumps({"request": RUN}).encode()))
    lines = report(tmp_path / "bare.jsonl")
    assert lines == report(tmp_path / "wrapped.jsonl.gz")
    assert any(line.startswith("| The default | 100.0% | 100.0% |") for line in lines)


def test_a_file_with_no_long_run_names_the_fix(tmp_path):
    (tmp_path / "runs.jsonl").write_text(json.dumps(RUN))
    with pytest.raises(SetupError, match="Lower --budget"):
        report(tmp_path / "runs.jsonl", 16_000)
