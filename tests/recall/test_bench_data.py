import json

import pytest

from bench.recall_data import Question, read_chats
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
        "knowledge_update": [{"question": "When?", "source_chat_ids": {"original_info": [0], "updated_info": [2, 2]}}],
        "summarization": [{"question": "Sum up.", "source_chat_ids": [3]}, {"question": "?", "source_chat_ids": [99]}],
    }
    write(chat.parent / "probing_questions" / "probing_questions.json", questions)

    [read] = read_chats(tmp_path)
    assert read.questions == [Question("When?", ["I row on Fridays.", "Now I row on Sundays."])]
    assert [message["content"] for message in read.messages] == ["I row on Fridays.", *texts[1:]]
    assert read_chats(chat) == [read]


def test_locomo_is_read_with_or_without_names(tmp_path):
    session = [
        {"speaker": "Ana", "dia_id": "D1:1", "text": "I row."},
        {"speaker": "Bo", "dia_id": "D1:2", "text": "Oh."},
    ]
    asked = [{"question": "Who rows?", "category": category, "evidence": ["D1:1"]} for category in (1, 5)]
    file = tmp_path / "locomo.json"
    write(file, [{"sample_id": "a", "conversation": {"speaker_a": "Ana", "session_1": session}, "qa": asked}])
    [read] = read_chats(file)
    assert read.questions == [Question("Who rows?", ["I row."])]
    assert read.messages[0] == {"role": "user", "content": "Ana: I row."}
    assert read_chats(file, named=False)[0].messages[0]["content"] == "I row."


@pytest.mark.parametrize("name", ["", "missing.json", "other.json"])
def test_other_input_gets_advice(tmp_path, name):
    write(tmp_path / "other.json", {"rows": 1})
    with pytest.raises(SetupError, match="Pass LoCoMo's JSON file, or a folder of BEAM's"):
        read_chats(tmp_path / name)
