"""Whether the user is logged in is wandb's own answer. Logins are written by wandb's writers, with a dummy key."""

import socket
from pathlib import Path

import pytest
import wandb
from wandb.sdk import wandb_setup
from wandb.sdk.lib import wbauth

from ding_like.loggers import wandb_login
from ding_like.loggers.wandb import wandb_wanted

KEY = "0" * 40
OWN_SERVER = "http://127.0.0.1:9"


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """An empty home folder, no wandb session, and no network."""
    connections = []

    def refuse(*args):
        connections.append(args)
        raise OSError("no network")

    monkeypatch.setattr(socket.socket, "connect", refuse)
    monkeypatch.setattr(socket, "getaddrinfo", refuse)
    monkeypatch.setattr(wandb_setup, "_singleton", None)
    monkeypatch.delenv("NETRC")
    monkeypatch.delenv("WANDB_CONFIG_DIR")
    monkeypatch.setenv("HOME", str(tmp_path))
    yield tmp_path
    assert not connections


def write_setting(name, value, *, globally):
    files = wandb.Settings(settings_system=str(Path.home() / ".config/wandb/settings")).read_system_settings()
    files.set(name, value, globally=globally)
    files.save()


def wanted():
    """Also checks that a process which has not imported wandb would come to ask it."""
    answer = wandb_wanted()
    assert not answer or any(Path(file).is_file() for file in wandb_login._files_of_wandb())
    return answer


@pytest.mark.parametrize("host", [wandb.Settings().base_url, "https://api.wandb.ai"])
@pytest.mark.parametrize("name", [".netrc", "_netrc"])
def test_a_login_to_the_default_server_counts_in_either_file(host, name, home):
    (home / name).touch()
    assert not wanted()
    wbauth.write_netrc_auth(host=host, api_key=KEY)
    assert KEY in (home / name).read_text() and wanted()
    assert wandb_setup._singleton is None  # whose settings would be fixed from now on


@pytest.mark.parametrize("where", ["global", "workspace", "variable"])
def test_a_key_counts_only_for_the_server_in_use(where, monkeypatch):
    wbauth.write_netrc_auth(host=OWN_SERVER, api_key=KEY)
    assert not wanted()
    if where == "variable":
        monkeypatch.setenv("WANDB_BASE_URL", OWN_SERVER)
    else:
        write_setting("base_url", OWN_SERVER, globally=where == "global")
    assert wanted()


def test_a_default_entry_is_no_login(home):
    (home / ".netrc").write_text(f"default login me password {'1' * 40}\n")
    assert not wanted()
    wbauth.write_netrc_auth(host=wandb.Settings().base_url, api_key=KEY)
    assert wanted()


def test_the_commands_offline_and_disabled_count(monkeypatch):
    write_setting("mode", "offline", globally=False)
    assert wanted()
    wbauth.write_netrc_auth(host=wandb.Settings().base_url, api_key=KEY)
    write_setting("mode", "disabled", globally=False)
    assert not wanted()
    monkeypatch.setenv("WANDB_MODE", "offline")
    assert wanted()


def test_a_login_that_only_this_process_holds_counts(monkeypatch):
    class Session:
        settings_if_loaded = wandb.Settings(api_key=KEY, base_url=OWN_SERVER)

    monkeypatch.setattr(wandb_setup, "_singleton", Session)
    assert wandb_wanted()


def test_a_wandb_that_has_changed_costs_a_notice(monkeypatch, capsys):
    monkeypatch.delattr(wbauth, "read_netrc_auth")
    assert not wandb_wanted()
    assert "Set WANDB_MODE" in capsys.readouterr().err
