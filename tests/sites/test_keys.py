"""Key files and cards."""

import json

import pytest
from eth_account import Account

from bgfl.cli.unlocking import unlock
from bgfl.keys.cards import Card
from bgfl.keys.identity import Identity
from bgfl.keys.keystore import load_identity, save_identity
from bgfl.protocol.errors import InputError


def test_a_new_key_is_a_private_keystore_that_another_wallet_opens(cli, tmp_path, monkeypatch):
    monkeypatch.setenv("BGFL_PASSWORD", "grüne Äpfel")
    address = cli("keys new site.json --name site --host site.example.org").strip()
    path = tmp_path / "site.json"
    secret = Account.decrypt(path.read_text(), "grüne Äpfel")
    assert Account.from_key(secret).address == address == cli("keys address site.card.json").strip()
    assert path.stat().st_mode & 0o777 == 0o600
    assert secret.hex() not in path.read_text() + (tmp_path / "site.card.json").read_text()
    assert Card.load(tmp_path / "site.card.json").peer.startswith("/dns4/site.example.org/tcp/4001/p2p/")


@pytest.fixture
def wallet(tmp_path):
    account = Account.create()
    (tmp_path / "wallet.json").write_text(json.dumps(account.encrypt("pass word", kdf="pbkdf2", iterations=2)))
    return tmp_path / "wallet.json", account.address


@pytest.mark.parametrize("text", [b"pass word", b"pass word\n", b"\xef\xbb\xbfpass word\r\n"])
def test_another_wallets_key_opens_with_a_password_file(cli, wallet, tmp_path, monkeypatch, text):
    (tmp_path / "password").write_bytes(text)
    monkeypatch.setenv("BGFL_PASSWORD_FILE", "password")
    assert cli("keys address wallet.json").strip() == wallet[1]


def test_a_wrong_or_missing_password_is_named(cli, wallet):
    with pytest.raises(InputError, match="password does not open"):
        load_identity(wallet[0], "guess")
    with pytest.raises(InputError, match="needs a password: set BGFL_PASSWORD"):
        unlock(wallet[0])


def test_a_key_is_never_replaced(tmp_path):
    first, path = Identity(), tmp_path / "key.json"
    save_identity(path, first, "")
    with pytest.raises(InputError, match="never replaced"):
        save_identity(path, Identity(), "")
    assert unlock(path).address == first.address
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("text", ["", "[]", '{"version": 3}', '{"version": 3, "crypto": {"kdf": "rot13"}}', "[" * 9999])
def test_a_file_that_is_no_key_is_refused(tmp_path, text):
    (tmp_path / "key.json").write_text(text)
    with pytest.raises(InputError, match=r"not a key file|is damaged"):
        load_identity(tmp_path / "key.json", "")


@pytest.mark.parametrize(
    "change", [{"encryption_key": "ab" * 32}, {"name": "other"}, {"peer": "/ip4/192.0.2.9/tcp/4001/p2p/b"}]
)
def test_a_card_that_was_changed_on_the_way_is_refused(tmp_path, newcomer, change):
    newcomer("site", "192.0.2.1")
    path = tmp_path / "site.card.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    with pytest.raises(InputError, match="has been changed"):
        Card.load(path)


def test_a_bad_card_leaves_no_key_behind(cli, tmp_path):
    with pytest.raises(InputError, match="neither a host name nor"):
        cli("keys new site.json --name site --host http://site")
    assert not any(tmp_path.iterdir())
