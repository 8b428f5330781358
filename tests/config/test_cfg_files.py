"""What a cfg file may leave out, and that no file chooses what is imported or where files are written."""

import json
import sys
from pathlib import Path

import gymnasium as gym
import pytest
from helpers import small_agent

import ding_like
from ding_like.offline import load_config
from ding_like.spec import Model, PPOAgent, load_definition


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
def test_an_env_id_imports_no_module_and_the_error_names_it():
    Path("cfg.yaml").write_text("env: {env_id: 'own_tasks:OwnTask-v0'}")
    with pytest.raises(ValueError, match="import own_tasks"):
        ding_like.PPOF(cfg="cfg.yaml")
    assert "own_tasks" not in sys.modules
    ding_like.PPOF(cfg={"env.env_id": "own_tasks:OwnTask-v0"})  # the program may
    assert ding_like.PPOF(cfg="cfg.yaml").cfg.env.env_id == "OwnTask-v0"


def test_no_other_key_of_a_file_names_what_is_imported():
    Path("cfg.json").write_text(json.dumps({"env": {"kwargs": {"task": ["os:getcwd"]}}}))
    with pytest.raises(ValueError, match="cfg.json: env.kwargs name 'os:getcwd'"):
        ding_like.PPOF("CartPole-v1", cfg="cfg.json")


@pytest.fixture(params=["{tmp}/elsewhere", "../elsewhere", "runs/../../elsewhere", "~/elsewhere", "."])
def outside(request, tmp_path, monkeypatch):
    """A place that is not below the working directory."""
    for home in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(home, str(tmp_path))
    return request.param.format(tmp=tmp_path)


def written(tree, name="file.json"):
    Path(name).write_text(json.dumps(tree))
    return name


def test_a_cfg_file_and_a_checkpoint_choose_no_folder_outside(outside, capsys):
    assert ding_like.PPOF("CartPole-v1", cfg=written({"exp_name": outside})).exp_name == "CartPole-v1-PPO"
    assert "Only exp_name= can" in capsys.readouterr().err
    small_agent("PPOF", exp_name=outside).save("agent.pth.tar")
    assert ding_like.load("agent.pth.tar").exp_name == ("run" if outside == "." else "elsewhere")


@pytest.mark.usefixtures("no_curve")
def test_a_plain_name_and_a_runs_own_folder_are_kept(tmp_path):
    assert ding_like.PPOF("CartPole-v1", cfg=written({"exp_name": "runs/a"})).exp_name == "runs/a"
    folder = str(tmp_path / "elsewhere")
    agent = small_agent("PPOF", "CartPole-v1", exp_name=folder)
    agent.train(1)
    assert ding_like.PPOF(cfg=f"{folder}/cfg.json").exp_name == folder
    assert ding_like.load(agent.save("agent.pth.tar")).exp_name == folder
    other = small_agent("PPOF", exp_name=folder)
    other.components.meta.run_id = "another"
    assert ding_like.load(other.save("other.pth.tar")).exp_name == "elsewhere"


def test_a_definition_chooses_no_folder_outside(outside, tmp_path):
    fields = {"type": "PPO", "policy": "MlpPolicy"}
    for key in ("save_location", "tensorboard_log", "tesorboard_run_directory"):
        with pytest.raises(ValueError, match=f"{key} is .* below the working directory"):
            load_definition(written(fields | {key: outside}))
    file = written({"agent": fields, "save_location": outside})
    with pytest.raises(ValueError, match="Pass save_location="):
        load_definition(file)
    assert load_definition(file, "here").save_location.name == "here" and not (tmp_path / "elsewhere").exists()

    PPOAgent(**fields, save_location="here", tensorboard_log=outside).get_agent("CartPole-v1").save("model")
    assert Model.load("model").definition.tensorboard_log is None
    assert Model.load("model", tensorboard_log=outside).definition.tensorboard_log == outside


@pytest.mark.parametrize("key", ["model_dir", "dynamics_ckpt_dir"])
def test_a_trainers_config_file_chooses_no_folder_outside(key, outside):
    file = written({"train": {key: outside}})
    with pytest.raises(ValueError, match=f"train.{key} is .* overrides"):
        load_config(file)
    assert load_config(file, {f"train.{key}": outside}).model_config.train[key] == outside
