import json
import stat
from pathlib import Path

import pytest
from typer.testing import CliRunner

from trimproxy.cli import app
from trimproxy.refusal import SetupError

POLICY = "defaults: {upstream: stub, facts: true}\nstore: store.sqlite\n"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("OLD", "sk-old")
    monkeypatch.setenv("NEW", "sk-new")
    Path("policies.yaml").write_text(POLICY)


def facts(line, whose="--key-env OLD", input=None):
    result = CliRunner().invoke(app, f"facts {line} {whose}", input=input, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.output


def stored(whose="--key-env OLD"):
    return json.loads(facts("export", whose))


def test_set_show_and_delete():
    facts("set asha city=Ilam 'formula=a=b c'")
    assert json.loads(facts("set asha 'city = पोखरा'")) == {"city": "पोखरा", "formula": "a=b c"}
    assert json.loads(facts("show asha", "--no-key")) == {}
    assert facts("delete asha formula") == "Deleted 1 fact.\n"
    assert json.loads(facts("show asha")) == {"city": "पोखरा"}
    facts("set bina a=1 b=2")
    assert facts("delete bina") == "Deleted 2 facts.\n"
    assert facts("delete --all-users") == "Deleted 1 fact.\n"


def test_facts_move_to_a_rotated_key_through_a_private_file():
    facts("set asha city=Ilam")
    assert facts("export facts.json") == "Exported 1 fact about 1 user.\n"
    assert stat.S_IMODE(Path("facts.json").stat().st_mode) == 0o600
    facts("import facts.json", "--key-env NEW")
    assert stored("--key-env NEW") == stored() == {"asha": {"city": "Ilam"}}
    assert b"sk-" not in b"".join(file.read_bytes() for file in Path().glob("store.sqlite*"))


def test_an_import_is_all_or_nothing():
    facts("set asha city=Ilam tea=black")
    file = json.dumps({"bina": {"age": 30}, "asha": {"city": "Lugo"}})
    with pytest.raises(SetupError, match=r"'asha': 'city' is stored.*--overwrite"):
        facts("import -", input=file)
    assert list(stored()) == ["asha"]
    facts("import - --overwrite", input=file)
    assert stored() == {"asha": {"city": "Lugo", "tea": "black"}, "bina": {"age": 30}}


@pytest.mark.parametrize("file", ["[]", "{}", '{"city": "Ilam"}'])
def test_a_file_without_users_is_shown_the_right_shape(file):
    with pytest.raises(SetupError, match="JSON object of users"):
        facts("import -", input=file)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_is_read(encoding):
    facts("import -", input='{\r\n"josé": {"city": "Cádiz"}\r\n}\r\n'.encode(encoding))
    assert stored() == {"josé": {"city": "Cádiz"}}


def test_under_clients_facts_belong_to_a_client():
    Path("policies.yaml").write_text(POLICY + "clients: {shop: {key_env: NEVER_SET}}\n")
    for whose in ("--key-env NEW", "--client shpo"):
        with pytest.raises(SetupError, match="--client with one of shop"):
            facts("set asha city=Ilam", whose)
    facts("set asha city=Ilam", "--client shop")
    assert stored("--client shop") == {"asha": {"city": "Ilam"}}


@pytest.mark.parametrize(
    ("line", "says"),
    [
        ("show asha", "Say whose facts"),
        ("show asha --no-key --client shop", "Say whose facts"),
        ("show asha --key-env sk-old", "name of a variable"),
        ("set asha city=New York --no-key", "'York' is not NAME=VALUE"),
        ("""set asha '{"a": "b=c"}' --no-key""", "is not NAME=VALUE"),
        ("set asha a=1 a=2 --no-key", "given twice"),
        ("set asha =1 --no-key", "needs a name"),
        ("set asha a=1 --client shop", "has no `clients`"),
        ("delete --no-key", "Name one user"),
        ("delete bina --no-key", "no such facts"),
        ("delete asha city cty --no-key", "No fact is named 'cty'"),
        ("export --key-env NEW", "no facts under this key"),
        ("export policies.yaml --no-key", "Name a new file"),
        ("import policies.yaml --no-key", "must be JSON"),
    ],
)
def test_a_mistake_names_its_fix_and_changes_nothing(line, says):
    facts("set asha city=Ilam", "--no-key")
    with pytest.raises(SetupError, match=says):
        facts(line, "")
    assert stored("--no-key") == {"asha": {"city": "Ilam"}}
