import json

import pytest

from tests.harness import assistant, run, system, turns, user
from tests.replay.samples import histories, request
from tests.saved.samples import TALK, chatgpt, in_every_format, node, record
from trimproxy.dialects import DIALECTS
from trimproxy.refusal import SetupError

ONE, OTHER = [user("¿Qué tal?"), assistant("Bien."), *turns(6)], turns(4, words=9)
NAMED = ["--model", "m"]


def lines(*values, **options):
    return "\n".join(json.dumps(value, ensure_ascii=False, **options) for value in values).encode()


@pytest.mark.parametrize(
    "saved",
    [
        lines(ONE, OTHER),
        lines({"messages": ONE}, OTHER, indent=2),
        lines({"custom_id": "1", "body": {"messages": ONE}}, {"type": "call", "request": {"messages": OTHER}}),
        lines([{"messages": ONE}, OTHER]),
        b"\xef\xbb\xbf" + lines(ONE) + b"\r\n\r\n\xef\xbb\xbf" + lines(OTHER) + b"\r\n",
        lines(ONE, OTHER).decode().encode("utf-16"),
    ],
    ids=["lines", "indented", "wrapped", "array", "joined", "utf-16"],
)
def test_several_conversations_read_as_in_separate_files(replay, saved):
    expected = replay(ONE, OTHER, options=NAMED)
    assert expected["conversations"] == 2 and replay(saved, options=NAMED) == expected


@pytest.mark.parametrize("api", DIALECTS)
def test_the_api_of_bare_messages_is_told_from_their_content(replay, api):
    history = histories(api)[-1]
    expected = replay({DIALECTS[api].names.items: history}, options=[*NAMED, "--api", api])
    assert replay(history, options=NAMED) == replay(lines(*history), options=NAMED) == expected


@pytest.mark.parametrize("api", DIALECTS)
def test_a_log_of_requests_counts_its_conversation_once(replay, api):
    log = [request(api, history) for history in histories(api)]
    assert replay(lines(*log, log[-1])) == replay(log[-1]) | {"merged": len(log)}


@pytest.mark.parametrize("name", in_every_format())
def test_a_session_or_an_export_has_a_request_for_each_answer(replay, name):
    found = replay(in_every_format()[name].encode("utf-16"), options=[*NAMED, "--api", "messages"])
    assert (found["conversations"], found["strategies"][0]["requests"]) == (1, len(TALK) // 2)


def test_an_answer_that_a_compaction_kept_is_requested_once(replay):
    kept = {"preservedSegment": {"headUuid": "a", "tailUuid": "a", "anchorUuid": "s"}}
    session = [
        record("q", None, "user", "Bake."),
        record("a", "q", "assistant", "Baked."),
        {"subtype": "compact_boundary", "uuid": "b", "logicalParentUuid": "a", "compactMetadata": kept},
        record("s", "b", "user", "So far: bread."),
        record("next", "s", "user", "Slice it."),
    ]
    assert replay(lines(*session), options=NAMED)["strategies"][0]["requests"] == 2


def test_explain_says_which_conversation_it_shows(tmp_path):
    export = [chatgpt([node("user", title)], title=title, update_time=-age) for age, title in enumerate(["Rye", "Oat"])]
    (tmp_path / "export.json").write_text(json.dumps([*export, chatgpt([])]))
    newest, picked = (run(tmp_path, "explain", "export.json", "--json", *more) for more in ([], ["--conversation=oat"]))
    assert [json.loads(done.stdout)["messages"][0]["preview"] for done in (newest, picked)] == ["Rye", "Oat"]
    assert "Of 2 conversations, this is number 1, 'Rye'. Pick another with --conversation." in newest.stderr
    assert "Left out 1 empty or damaged item. The first: export.json, item 3 has no messages" in newest.stderr


def test_the_limit_on_a_request_holds_for_each_conversation_and_not_for_the_file(tmp_path):
    (tmp_path / "policies.yaml").write_text("{max_body_mb: 1, defaults: {upstream: stub}}")
    (tmp_path / "log.jsonl").write_bytes(lines([user("ink " * 300_000)], [user("Hi")]))
    assert run(tmp_path, "explain", "log.jsonl").returncode == 0
    assert "line 1 is over 1 MiB" in run(tmp_path, "explain", "log.jsonl", "--conversation", "1").stderr


def test_a_clock_does_not_split_a_log_but_a_branch_does(replay):
    log = [[system("09:00"), *ONE[:1]], [system("09:01"), *ONE[:3]], [system("09:02"), *ONE[:2], user("Or else?")]]
    found = replay(lines(*log), options=NAMED)
    assert (found["conversations"], found["merged"]) == (2, 1)


def test_a_greeting_and_a_last_answer_are_not_requests(replay):
    saved = [system("Be brief."), assistant("Welcome."), user("Hi"), assistant("Yes?")]
    assert replay(saved, {"input": "Hi \ud83d"}, options=NAMED)["strategies"][0]["requests"] == 2


@pytest.mark.parametrize(
    ("saved", "cause"),
    [
        (b" \n", "saved0.json is empty"),
        (lines(ONE) + b'\n\n[{"role": us', "not a valid JSON text: Expecting value at line 3, column 11"),
        (b"role,content\nuser,Hi", "at line 1, column 1"),
        (b'[{"role": "user", "content": "caf\xe9"}]', "not text in UTF-8"),
        (b"[" * 100_000, "nested too deeply"),
        (lines(ONE, {"chats": []}), "line 2 has no messages"),
        (b"PK\x03\x04", "is an archive"),
        (b"[]", "has no messages"),
        (b'{"messages": 7}', "has no messages"),
        (b'{"messages": [{"from": "human", "value": "Hi"}]}', "message 1 has no role"),
        (lines([system("Be brief.")]), 'no message with "role": "user"'),
        (lines({"model": 4, "messages": ONE}), "saved0.json: `model` must be a string"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_names_the_place_and_the_cause(replay, saved, cause):
    with pytest.raises(SetupError, match=cause):
        replay(saved)


@pytest.mark.parametrize(
    ("options", "cause"), [(["absent"], "Cannot read absent"), (["."], "is a folder"), (["--budget", "lots"], "`lots`")]
)
def test_a_bad_argument_is_named(replay, options, cause):
    with pytest.raises(SetupError, match=cause):
        replay(ONE, options=options)


def test_files_of_no_use_are_named_and_the_rest_are_replayed(tmp_path):
    session = in_every_format()["claude_code"].encode()
    files = {
        "live.jsonl": session + '{"type": "user", "message": "é'.encode()[:-1],
        "summary.jsonl": lines({"type": "summary", "summary": "Bread"}),
        "empty.jsonl": b"",
        "unasked.json": lines([system("Be brief.")]),
    }
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    done = run(tmp_path, "replay", *files, "--model", "lab", "--json")
    assert done.returncode == 0 and json.loads(done.stdout)["strategies"][0]["requests"] == 2
    assert [name in line for name, line in zip(files, done.stderr.splitlines(), strict=True)] == [True] * 4
    done = run(tmp_path, "replay", "summary.jsonl", "empty.jsonl")
    assert done.returncode == 1 and "summary.jsonl" in done.stderr and "empty.jsonl is empty" in done.stderr


def test_the_progress_bar_stays_out_of_the_output(tmp_path):
    terminal = {"TTY_COMPATIBLE": "1", "TERM": "xterm"}
    done = run(tmp_path, "replay", "-", "--model", "lab", "--json", input=json.dumps(ONE), env=terminal)
    assert json.loads(done.stdout)["conversations"] == 1
    assert "Replaying" in done.stderr and "100%" in done.stderr
