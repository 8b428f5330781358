"""No public call moves or reseeds the user's global generators, even where an env or a network draws from them."""

import contextlib
import pickle
import random

import gymnasium as gym
import numpy as np
import pytest
import torch
from helpers import Noisy, assert_same, small_agent, small_cfg, small_offline
from small_definitions import define

import ding_like
from ding_like import experiments, offline, spec
from ding_like.cli import main
from ding_like.data import load_dataset

pytestmark = pytest.mark.usefixtures("no_curve")


def draw():
    return random.random(), np.random.normal(), torch.rand(1)


class Drawing(Noisy):
    """Draws from every global generator, at every turn."""

    def __init__(self, render_mode=None):
        super().__init__(action_space="continuous")
        self.render_mode = render_mode
        draw()

    def observe(self):
        draw()
        return super().observe()


@pytest.fixture(autouse=True)
def registered(monkeypatch):
    monkeypatch.setattr("ding_like.envs.independence.STEPS", 3)
    monkeypatch.setitem(gym.registry, "Drawing-v0", gym.envs.registration.EnvSpec("Drawing-v0", Drawing))


def states():
    return pickle.dumps((random.getstate(), np.random.get_state(), torch.get_rng_state().numpy()))


def run(script):
    """``script`` yields after each call, so that a failure shows in which line it is."""
    draw()  # or seeding again could go unnoticed
    before = states()
    moved = []
    for _ in script:
        if states() != before:
            moved.append(script.gi_frame.f_lineno)
            before = states()
    assert moved == []


def online_verbs(simulator):
    yield (agent := small_agent("PPOF", "Drawing-v0", policy__rnd__when="always"))
    yield agent.edit_cfg({"policy": {"learn": {"learning_rate": 0.01}}})
    yield agent.train(16)
    yield agent.act(np.zeros(3), deterministic=False)
    yield agent.policy.rebuild_optimizers()
    yield small_agent("PPOF", "Drawing-v0", policy_state_dict=agent.save("agent.pth.tar"))
    yield small_agent("PPOF", "Drawing-v0").best
    yield agent.export("policy.pt2")
    yield ding_like.load("run").resume()  # a loaded agent makes its envs only when it needs them
    yield ding_like.load("run").batch_evaluate(1, 1)
    yield ding_like.load("run").deploy(enable_save_replay=True)
    yield ding_like.load("run").collect_data(1, n_sample=4)
    yield ding_like.load("run").envs.set_attr("length", 3)
    yield ding_like.load("run").env
    yield experiments.compare([("A2C", small_cfg("A2C"))], [simulator], seeds=1, step=1)
    with contextlib.suppress(SystemExit):
        main(["evaluate", "run"])
    yield


def offline_verbs(simulator):
    path = small_agent("SAC", "Drawing-v0").collect_data(1, n_sample=20)
    yield (data := load_dataset(path, env="Drawing-v0")).summary()
    yield (agent := small_offline("IQL", data=data, env=None))
    model = {"model_name": "m", "m": {"train_schedule": ["b", "d", "q", "vae_s", "agent"]}}
    config = offline.load_config({"model": model}, {"train.total_train_steps": 2})
    yield (evaluator := offline.BMEval("results", agent, simulator, 1))
    for _ in ("trained", "loaded"):
        yield (trainer := offline.Trainer(agent, data, config, evaluator=evaluator))
        yield trainer.train()
    yield agent.report()
    yield offline.FQEval("results", agent, data, {"steps": 2}).eval(2)
    yield (learned := offline.LeaEnv(config))
    yield learned.load()
    yield offline.MBOPE("results", agent, data, learned, steps=2).eval(2)
    yield small_agent("SAC", "Drawing-v0", policy_state_dict=agent.save("offline.pth.tar"))


def definitions(simulator):
    yield (model := define("PPO", n_steps=8, batch_size=8, n_epochs=1).get_agent("Drawing-v0"))
    yield model.learn(1).predict(np.zeros(3))
    yield spec.Model.load(model.save("model"), simulator)
    yield ding_like.load("model.zip", env="Drawing-v0")


@pytest.mark.parametrize("script", [online_verbs, offline_verbs, definitions])
def test_every_call_leaves_them_as_they_were(script):
    run(script(Drawing()))


def test_an_edit_keeps_the_first_weights_of_iqls_value_network():
    agent = small_offline("IQL")
    first = agent.policy.state_dict()["value"]
    agent.cfg.policy.learn.expectile = 0.6
    agent.save("agent.pth.tar")
    assert agent.policy.cfg.learn.expectile == 0.6
    assert_same(agent.policy.state_dict()["value"], first)
