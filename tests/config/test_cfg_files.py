"""What a cfg file may leave out, and what it may cause."""

import json
import sys
from pathlib import Path

import gymnasium as gym
import pytest

import ding_like


@pytest.mark.parametrize(
    ("name", "text"), [("a.json", ""), ("a.json", "{}"), ("a.yaml", ""), ("a.yml", "# seed: 3\n"), ("a.hjson", " \n")]
)
def test_an_empty_file_means_no_settings(name, text, capsys):
    Path(name).write_text(text)
    assert ding_like.PPOF("CartPole-v1", cfg=name).cfg == ding_like.PPOF("CartPole-v1").cfg
    assert f"{name} holds no settings" in capsys.readouterr().err


@pytest.fixture
def own_module(monkeypatch, scratch):
    Path("own_tasks.py").write_text("import gymnasium\ngymnasium.register('OwnTask-v0', 'helpers:Counting')")
    monkeypatch.syspath_prepend(scratch)
    yield
    sys.modules.pop("own_tasks", None)
    gym.registry.pop("OwnTask-v0", None)


@pytest.mark.usefixtures("own_module")
def test_an_env_id_imports_its_module_with_a_notice(capsys):
    Path("cfg.yaml").write_text("env: {env_id: 'own_tasks:OwnTask-v0'}")
    agent = ding_like.PPOF(cfg="cfg.yaml")
    assert agent.cfg.env.env_id == "OwnTask-v0" and "imports the module 'own_tasks'" in capsys.readouterr().err
    ding_like.PPOF(cfg={"env.env_id": "own_tasks:OwnTask-v0"})
    assert "imports" not in capsys.readouterr().err


def test_no_other_key_of_a_file_names_what_is_imported():
    Path("cfg.json").write_text(json.dumps({"env": {"kwargs": {"task": ["os:getcwd"]}}}))
    with pytest.raises(ValueError, match="cfg.json: env.kwargs name 'os:getcwd'"):
        ding_like.PPOF("CartPole-v1", cfg="cfg.json")
