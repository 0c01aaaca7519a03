import json

import pytest

from tests.harness import assistant, run, system, turns, user
from tests.replay.samples import histories, request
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
        (lines(ONE) + b'\n\n[{"role": "us', "line 3 is not valid JSON"),
        (b"role,content\nuser,Hi", "line 1 is not valid JSON"),
        (b'[{"role": "user", "content": "caf\xe9"}]', "not text in UTF-8"),
        (b"[" * 100_000, "nested too deeply"),
        (lines(ONE, {"conversations": []}), "line 2 has no messages"),
        (b"[]", "has no messages"),
        (b'{"messages": 7}', "has no messages"),
        (b'{"messages": [{"from": "human", "value": "Hi"}]}', "message 1 should look like"),
        (lines([system("Be brief.")]), 'no message with "role": "user"'),
        (lines({"model": 4, "messages": ONE}), "saved0.json: `model` must be a string"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_names_the_place_and_the_cause(replay, saved, cause):
    with pytest.raises(SetupError, match=cause):
        replay(saved)


@pytest.mark.parametrize(("options", "cause"), [(["absent"], "Cannot read absent"), (["--budget", "lots"], "`lots`")])
def test_a_bad_argument_is_named(replay, options, cause):
    with pytest.raises(SetupError, match=cause):
        replay(ONE, options=options)


def test_the_progress_bar_stays_out_of_the_output(tmp_path):
    terminal = {"TTY_COMPATIBLE": "1", "TERM": "xterm"}
    done = run(tmp_path, "replay", "-", "--model", "lab", "--json", input=json.dumps(ONE), env=terminal)
    assert json.loads(done.stdout)["conversations"] == 1
    assert "Replaying" in done.stderr and "100%" in done.stderr
