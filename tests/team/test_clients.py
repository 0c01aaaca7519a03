"""Keys in files, and mistakes in a team's policy."""

from pathlib import Path

import pytest

from tests.harness import run, wait_for
from tests.team.rig import BOT, HI
from trimproxy.policy.keys import keys_of
from trimproxy.policy.loading import Overrides, from_bytes
from trimproxy.policy.schema import Client, SpendingCap
from trimproxy.refusal import SetupError

START = "upstreams: {up: 'http://127.0.0.1:1/v1'}\nmodels: {short: {upstream: up}}\n"


def read(text):
    return from_bytes(text.encode(), Path("policies.yaml"), Overrides(needs_keys=False))


def test_a_key_file_admits_and_disables_its_client_with_no_restart(team):
    proxy = team.set(clients={"asha": {"key_file": "asha.key"}})
    file = proxy.folder / "asha.key"

    def status(key):
        return proxy.chat(HI, headers={"x-api-key": key}).status_code

    assert status("") == status("first") == 401
    wait_for(lambda: "The client asha is disabled: cannot read" in proxy.log)
    file.write_text("first\n")
    wait_for(lambda: status("first") == 200)
    file.write_text("second")
    wait_for(lambda: status("second") == 200)
    assert status("first") == 401
    file.write_text("")
    wait_for(lambda: status("second") == 401)
    assert status("") == proxy.chat(HI, headers=BOT).status_code == 401


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_key_file_reads_as_editors_save_it(tmp_path, encoding):
    (tmp_path / "key").write_bytes("sk-asha \r\n".encode(encoding))
    assert keys_of({"asha": Client(key_file=str(tmp_path / "key"))}) == ({"asha": "sk-asha"}, [])


@pytest.mark.parametrize("held", ["the-bots", "two\nlines", "clé"])
def test_a_bad_key_file_disables_only_its_own_client(tmp_path, monkeypatch, held):
    monkeypatch.setenv("BOT_KEY", "the-bots")
    (tmp_path / "key").write_text(held, "utf-8")
    keys, (note,) = keys_of({"asha": Client(key_file=str(tmp_path / "key")), "bot": Client("BOT_KEY")})
    assert keys == {"bot": "the-bots", "asha": ""}
    assert "asha is disabled" in note and held not in note


def test_a_clients_cap_replaces_only_the_limits_that_it_gives():
    policy = read(START + "caps: {client: {usd: $50, tokens: 20m}}\nclients: {a: {key_env: A, cap: {usd: 0}}}")
    assert policy.spending_caps("client-a").client == SpendingCap(0, 20_000_000)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("clients: {a: {}}", "clients.a: give it either `key_env` or `key_file`"),
        ("clients: {a: {key_env: A, key_file: a}}", "either"),
        ("clients: {a: {key_env: A, budget: lots}}", "clients.a.budget: `lots` is not valid"),
        ("clients: {a: {key_env: A, models: shrot}}", "Did you mean `short`"),
        ("clients: {a: {key_env: A, cap: 20}}", "clients.a.cap: give its unit"),
        ("caps: {usd: 2}", "say whom a cap is for"),
        ("caps: {users: {usd: 2}}", "Did you mean `user`"),
        ("caps: {user: {usd: -1}}", "caps.user.usd: `-1` is not valid"),
        ("caps: {user: {tokens: 8.000}}", "caps.user.tokens: `8.000` is not valid"),
        ("capture: true", "name a folder"),
        ("capture: {days: 1}", "`folder` is missing"),
    ],
)
def test_a_mistake_is_named(text, message):
    with pytest.raises(SetupError, match=message):
        read(START + text)


def test_caps_on_an_open_upstream_need_clients():
    text = "upstreams: {up: {url: 'http://127.0.0.1:1', api_key_env: K, open: true}}\ndefaults: {upstream: up}\n"
    with pytest.raises(SetupError, match="under `clients`"):
        read(text + "caps: {client: {usd: 1}}")


def test_check_names_disabled_clients_and_models_with_no_price(tmp_path):
    text = "models: {lab: {upstream: stub}}\ncaps: {user: {usd: 1}}\nclients: {asha: {key_file: none}}"
    (tmp_path / "policies.yaml").write_text(text)
    shown = run(tmp_path, "check").stdout
    assert "asha is disabled" in shown and "until they have a `price`: lab." in shown
