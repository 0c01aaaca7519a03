import json
import re
import subprocess
import sys

import pytest
from aiohttp import web

from bench.recall import is_right, sample
from bench.recall_data import Chat, Question, read_chats
from tests.harness import PATIENCE, ROOT, environment
from trimproxy.refusal import SetupError


def write(file, value):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(json.dumps(value))


def test_beam_is_read_from_a_folder_or_from_one_chats_file(tmp_path):
    texts = ["I row on Fridays. ->-> 1,2", "Good.", "Now I row on Sundays.", "Essay. " * 900]
    said = [{"role": ("user", "assistant")[at % 2], "id": at, "content": text} for at, text in enumerate(texts)]
    chat = tmp_path / "100K" / "7" / "chat.json"
    write(chat, [{"batch_number": 1, "turns": [said[:2]]}, {"batch_number": 2, "turns": [said[2:]]}])
    questions = {
        "abstention": [{"question": "Do I sail?"}],
        "knowledge_update": [
            {
                "question": "When?",
                "answer": "Sundays",
                "source_chat_ids": {"original_info": [0], "updated_info": [2, 2]},
            }
        ],
        "summarization": [{"question": "Sum up.", "source_chat_ids": [3]}, {"question": "?", "source_chat_ids": [99]}],
    }
    write(chat.parent / "probing_questions" / "probing_questions.json", questions)

    [read] = read_chats(tmp_path)
    assert read.questions == [Question("When?", ["I row on Fridays.", "Now I row on Sundays."], "Sundays")]
    assert [message["content"] for message in read.messages] == ["I row on Fridays.", *texts[1:]]
    assert read_chats(chat) == [read]


def test_locomo_is_read_with_or_without_names(tmp_path):
    session = [
        {"speaker": "Ana", "dia_id": "D1:1", "text": "I row."},
        {"speaker": "Bo", "dia_id": "D1:2", "text": "Oh."},
    ]
    asked = [{"question": "Who rows?", "answer": "Ana", "category": kind, "evidence": ["D1:1"]} for kind in (1, 2, 5)]
    file = tmp_path / "locomo.json"
    write(file, [{"sample_id": "a", "conversation": {"speaker_a": "Ana", "session_1": session}, "qa": asked}])
    [read] = read_chats(file)
    assert read.questions == [Question("Who rows?", ["I row."], "Ana"), Question("Who rows?", ["I row."], "")]
    assert read.messages[0] == {"role": "user", "content": "Ana: I row."}
    assert read_chats(file, named=False)[0].messages[0]["content"] == "I row."


@pytest.mark.parametrize("name", ["", "missing.json", "other.json"])
def test_other_input_gets_advice(tmp_path, name):
    write(tmp_path / "other.json", {"rows": 1})
    with pytest.raises(SetupError, match="Pass LoCoMo's JSON file, or a folder of BEAM's"):
        read_chats(tmp_path / name)


@pytest.mark.parametrize(
    ("question", "answer", "reply", "right"),
    [
        ("What does Ana do?", "rowing, and the piano", "She ROWS; she plays piano.", True),
        ("What does Ana do?", "rowing, and the piano", "She rows, and that is the lot.", False),
        ("What does Ana grow?", "beans, peas, leeks", "Peas and leeks.", True),
        ("Whose boat did Ana borrow?", "Ana borrowed Bo's boat", "Ana borrowed a boat.", False),
        ("Whose boat did Ana borrow?", "Ana borrowed Bo's boat", "It belongs to Bo.", True),
        ("Tea or coffee?", "Tea", "She likes tea.", True),
        ("Does Ana sail?", "No", "I do not know.", False),
    ],
)
def test_a_right_reply_has_more_than_half_of_the_answers_key_words(question, answer, reply, right):
    assert is_right(reply, Question(question, [], answer)) is right


def test_the_seed_chooses_among_the_questions_that_have_answers():
    chats = [Chat("a", [], [Question(f"{number:02}?", [], "yes" * (number % 2)) for number in range(60)])]
    chosen = [question for _, question in sample(chats, 5, seed=1)]
    assert len(chosen) == 5 and chosen == sorted(chosen) and all(question.answer for question in chosen)
    assert sample(chats, 5, seed=1) == sample(chats, 5, seed=1) != sample(chats, 5, seed=2)
    assert len(sample(chats, 100, seed=1)) == 30


def bench(folder, *args):
    """Runs it on a long chat, whose kayak only recall can show, and whose dog is in the last message."""
    texts = [f"We talked about the weather on day {day}, and it was much like the day before." for day in range(600)]
    texts[101], texts[-1] = "My kayak is painted vermilion.", "My dog is called Biscuit."
    session = [{"speaker": ("Ana", "Bo")[at % 2], "dia_id": f"D1:{at}", "text": text} for at, text in enumerate(texts)]
    asked = [
        {"question": "How is the kayak painted?", "answer": "vermilion", "category": 4, "evidence": ["D1:101"]},
        {"question": "What is the dog called?", "answer": "Biscuit", "category": 4, "evidence": ["D1:599"]},
    ]
    file = folder / "locomo.json"
    write(file, [{"sample_id": "a", "conversation": {"speaker_a": "Ana", "session_1": session}, "qa": asked}])
    command = [sys.executable, "-m", "bench.recall", file, "--budget", "2400", *args]
    env = environment(folder, {"MODEL_KEY": "secret", "no_proxy": "127.0.0.1"})
    return subprocess.run(command, cwd=ROOT, env=env, capture_output=True, text=True, timeout=PATIENCE)


def test_a_models_answers_are_scored_for_each_setting(upstream, tmp_path):
    async def knows_only_about_the_kayak(call):
        text = "It is vermilion." if b"vermilion" in call.body else "I forget."
        return web.json_response({"choices": [{"message": {"content": text}}], "usage": {"prompt_tokens": 77}})

    upstream.handler = knows_only_about_the_kayak
    done = bench(tmp_path, "--url", upstream.url, "--model", "small", "--key-env", "MODEL_KEY", "--recall", "0.25")

    rows = {title: cells for title, *cells in (re.split(" {2,}", line) for line in done.stdout.splitlines()[2:])}
    assert list(rows) == ["plain dropping", "recall: false", "the default", "recall: 0.25"]
    assert rows["plain dropping"][:3] == rows["recall: false"][:3] == ["1", "0", "0"]
    assert rows["recall: 0.25"][:3] == ["2", "1", "1"]
    assert all(1000 < int(cells[3].replace(",", "")) <= 2400 and cells[4] == "77" for cells in rows.values())
    assert "recall: 0.25, right: How is the kayak painted? [vermilion] It is vermilion." in done.stderr
    assert len(upstream.calls) == 8
    for call in upstream.calls:
        assert (call.path, call.headers["authorization"]) == ("/v1/chat/completions", "Bearer secret")
        assert (call.json["model"], call.json["temperature"], call.json["max_tokens"]) == ("small", 0, 64)


def test_a_refusal_stops_the_run_and_is_not_scored(upstream, tmp_path):
    async def refuse(call):
        return web.json_response({"error": "no such model"}, status=404)

    upstream.handler = refuse
    done = bench(tmp_path, "--url", upstream.url, "--model", "small")
    assert (done.returncode, done.stdout, len(upstream.calls)) == (1, "", 1)
    assert 'answered 404: {"error": "no such model"}' in done.stderr
