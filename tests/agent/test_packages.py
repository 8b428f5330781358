"""Packages for a colleague, and the agents that DI-engine has published."""

import json
import os
import pprint
import re
import shutil
import sys
from pathlib import Path

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
import torch
from click.testing import CliRunner
from easydict import EasyDict
from helpers import Counting, small_agent
from markdown import markdown
from ruamel.yaml import YAML

import ding_like
from ding_like.cli import main
from ding_like.config import Config

pytestmark = pytest.mark.usefixtures("no_curve")


@pytest.fixture
def no_onnx(monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxscript", None)


def card(folder):
    _, header, body = Path(folder, "README.md").read_text("utf-8").split("---\n", 2)
    return YAML(typ="safe").load(header), body


def assert_no_paths(folder):
    for file in Path(folder).iterdir():
        for place in (Path.cwd(), Path(ding_like.__file__).parent, Path(torch.__file__).parent):
            assert os.fsencode(place) not in file.read_bytes(), file


@pytest.mark.slow
def test_a_moved_package_does_what_its_card_says(monkeypatch, capsys):
    agent = ding_like.DQNAgent("CartPole-v1", exp_name=Path.cwd() / "run", cfg={"policy.compile": False})
    agent.train(32)
    assert agent.package("pole", episodes=3) == Path("pole")
    assert sorted(os.listdir("pole")) == ["README.md", "agent.pth.tar", "policy.onnx", "replay.mp4"]
    assert "replay" not in torch.load("pole/agent.pth.tar")
    assert_no_paths("pole")
    shutil.rmtree("run")
    monkeypatch.chdir(Path("pole").rename("elsewhere"))

    header, body = card(".")
    (metric,) = header["model-index"][0]["results"][0]["metrics"]
    assert metric["type"] == "mean_reward" and "CartPole-v1" in header["tags"]
    assert f"gymnasium {gym.__version__}" in body and re.search("Random play.* in 3 episodes", body)
    capsys.readouterr()
    for block in re.findall("```python\n(.*?)```", body, re.DOTALL):
        exec(block, {})
    score, action = capsys.readouterr().out.splitlines()
    assert metric["value"].startswith(f"{float(score):.2f} +/-")
    assert action.startswith(f"[array([{agent.act(np.zeros(4))}]")


def test_an_env_of_ones_own_that_cannot_draw(no_onnx, monkeypatch):
    monkeypatch.setattr(Counting, "render", lambda self: None)
    agent = small_agent("DQN", instance=Counting())
    Path("shared").mkdir()
    for name in ("README.md", "policy.onnx", "LICENSE"):
        Path("shared", name).write_text("earlier")
    header, body = card(agent.package("shared", episodes=2))
    assert sorted(os.listdir("shared")) == ["LICENSE", "README.md", "agent.pth.tar"]
    assert sorted(file.name for file in Path().glob("shared_*/*")) == ["README.md", "policy.onnx"]
    assert 'load(".", env=...)' in body and "Counting" in header["tags"]
    assert f"{ding_like.load('shared', env=Counting()).batch_evaluate().eval_value:.2f} +/- 0.00" in body


def test_the_card_shows_a_cost_beside_its_limit(no_onnx):
    class Wear(gym.Wrapper):
        def step(self, action):
            return *self.env.step(action)[:4], {"wear": 2.0}

    agent = ding_like.PPOF(env=Wear(gym.make("CartPole-v1", max_episode_steps=3)), cfg={"env.cost_limit": {"wear": 5}})
    body = card(agent.package("shared", episodes=2))[1]
    assert "Mean wear:** 6 in an episode, with a limit of 5. Random play has 6" in body


def test_the_card_and_a_refusal_say_how_a_word_enters_a_vector(no_onnx):
    log = pd.DataFrame({"level": range(6), "door": ["open", "shut"] * 3, "u": np.arange(6) / 7})
    agent = ding_like.BCAgent(log, columns={"obs": ["level", "door"], "action": "u"})
    assert "level; 1 if door is open, else 0; 1 if door is shut, else 0" in card(agent.package("shared"))[1]
    assert agent.act([3, 0, 1]) == agent.act({"level": 3, "door": "shut"}) != agent.act([3, 1, 0])
    for wrong in ([3, 1], [3, "shut"]):
        with pytest.raises(ValueError, match="a dict with the keys .* '1 if door is shut"):
            agent.act(wrong)


def test_a_tables_words_stay_text_and_its_path_stays_here(no_onnx):
    words = ["<b>on</b>", "[off](x) *now*\n# `x`"]
    pd.DataFrame({"/level": range(6), "u": words * 3}).to_csv("log.csv")
    header, body = card(ding_like.BCAgent("log.csv", columns={"obs": "/level", "action": "u"}).package("shared"))
    assert "model-index" not in header and not re.search("<(b|a|em)[ >]", markdown(body))
    assert_no_paths("shared")
    loaded = ding_like.load("shared")
    assert loaded.act({"/level": 1}) in words and len(loaded.dataset) == 5


def test_a_file_that_the_env_reads_is_looked_for_in_the_working_folder(no_onnx):
    pytest.importorskip("mujoco")
    own = Path(shutil.copy(Path(gym.__file__).parent / "envs/mujoco/assets/inverted_pendulum.xml", Path.cwd()))
    own.write_text(own.read_text().replace("-9.81", "-1.62"))
    ding_like.PPOF("InvertedPendulum-v5", cfg={"env.kwargs": {"xml_file": str(own)}}).package("shared", episodes=2)
    assert_no_paths("shared")
    assert ding_like.load("shared").envs.get_attr("model")[0].opt.gravity[2] == -1.62


def test_the_command_packs_a_run_but_not_over_it(no_onnx):
    small_agent("DQN", instance=Counting(), exp_name="run").train(8)
    command = ["package", "run", "--env-module", "helpers", "--env", "Counting", "--episodes", "2", "--json"]
    assert CliRunner().invoke(main, command).exit_code == 0 and Path("run/package/README.md").is_file()
    assert "holds a run" in CliRunner().invoke(main, [*command, "-o", "run"]).output


def publish(weights, cfg):
    Path("hub").mkdir(exist_ok=True)
    torch.save({"model": weights}, "hub/pytorch_model.bin")
    Path("hub/policy_config.py").write_text("exp_config = " + pprint.pformat(cfg).replace(": inf", ': float("inf")'))


@pytest.mark.parametrize(("algorithm", "kind"), [("DQN", "dqn"), ("SQL", "sql"), ("A2C", "a2c"), ("PPOF", None)])
def test_a_published_agent_of_di_engine(algorithm, kind):
    cfg = {"type": "ppo", "env_id": "CartPole-v1", "model": {}}
    if kind:
        env = {"env_id": "CartPole-v1", "manager": {"episode_num": float("inf")}}
        policy = {"type": kind, "model": {"obs_shape": 4, "action_shape": 2}, "other": {"replay_buffer": {}}}
        cfg = {"exp_name": "/home/author/run", "env": env, "policy": policy}
    agent_class = ding_like.supported_algo[algorithm]
    weights = agent_class("CartPole-v1", seed=5, cfg={"preset": False}).policy.model.state_dict()
    publish(weights, cfg)
    read = EasyDict(Config.file_to_dict("hub/policy_config.py").cfg_dict)
    assert read.exp_config == cfg
    loaded = ding_like.load("hub")
    assert type(loaded) is agent_class and loaded.exp_name.startswith("CartPole")
    for agent in (loaded, agent_class(cfg=read.exp_config, policy_state_dict=torch.load("hub/pytorch_model.bin"))):
        torch.testing.assert_close(agent.policy.model.state_dict(), weights)


@pytest.mark.parametrize("cfg", [{"exp_name": "dqn-against-sql"}, {"exp_name": "as-dqn", "policy": {"type": "iqn"}}])
def test_a_published_agents_algorithm_is_not_picked_from_its_name(cfg):
    publish({}, cfg)
    with pytest.raises(ValueError, match="names no one algorithm"):
        ding_like.load("hub")


def test_di_engines_own_files_load_from_a_folder(ding_data):
    publish({}, json.loads((ding_data / "cfg/SAC/gym_pendulum_v1.json").read_text()))
    shutil.copyfile(ding_data / "checkpoints/ckpt_SAC_Pendulum-v1.pth.tar", "hub/pytorch_model.bin")
    io = json.loads((ding_data / "checkpoints/ckpt_SAC_Pendulum-v1.io.json").read_text())
    assert np.allclose(ding_like.load("hub").act(np.array(io["obs"])), 2 * np.tanh(io["mu"]), atol=1e-6)


@pytest.mark.parametrize("text", ["open('ran', 'w')", "exp_config = {'seed': open('ran', 'w')}", "import ran"])
def test_a_cfg_in_python_is_never_run(text):
    publish({}, {})
    Path("hub/policy_config.py").write_text(text)
    with pytest.raises(ValueError, match="policy_config.py is not valid.*line 1"):
        ding_like.load("hub")
    assert not Path("ran").exists()


def test_a_contest_is_scored_against_random_play(no_onnx):
    pettingzoo = pytest.importorskip("pettingzoo")
    agent = ding_like.PPOF(env=pettingzoo.make("aec", "classic/tictactoe-v3"))
    score = agent.batch_evaluate(n_evaluator_episode=3, against_random=True).eval_value
    body = card(agent.package("game", episodes=3))[1]
    assert f"against random play:** {score:.2f}" in body and "n_evaluator_episode=3, against_random=True" in body
