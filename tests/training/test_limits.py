"""A huge count is refused at once, and workers give back what they took."""

import gc
import os
from unittest import mock

import gymnasium as gym
import numpy as np
import psutil
import pytest
import torch
from helpers import Counting, Sampling, small_agent, small_offline

from ding_like.experiments import compare
from ding_like.offline import ReplayBuffer, Trainer
from ding_like.training.memory import memory_of
from ding_like.training.slow_envs import slow_env_notice

pytestmark = pytest.mark.usefixtures("no_curve")


@pytest.mark.parametrize(
    ("algorithm", "key", "value"),
    [
        ("DQN", "policy.nstep", 10**6),
        ("DQN", "env.collector_env_num", 10**8),
        ("DQN", "env.evaluator_env_num", 10**8),
        ("DQN", "env.frame_stack", 10**9),
        ("DQN", "env.n_evaluator_episode", 10**9),
        ("DQN", "env.n_confirm_episode", 10**9),
        ("DQN", "policy.model.head_layer_num", 10**6),
        ("DQN", "policy.model.encoder_hidden_size_list", [4] * 10**4),
        ("C51", "policy.model.n_atom", 10**9),
        ("SAC", "policy.learn.update_per_collect", 10**9),
        ("PPOF", "policy.learn.epoch_per_collect", 10**9),
        ("PG", "policy.collect.n_episode", 10**9),
    ],
    ids=lambda value: str(value)[:40],
)
def test_a_huge_count_in_the_cfg(algorithm, key, value):
    with pytest.raises(ValueError, match=f"{key}.*(less than or equal to|at most)") as refusal:
        small_agent(algorithm, **{key: value})
    assert len(str(refusal.value)) < 300


@pytest.mark.parametrize(
    "call",
    [
        lambda agent: agent.train(collector_env_num=10**8),
        lambda agent: agent.train(evaluator_env_num=10**400),
        lambda agent: agent.train(collector_env_num=10**5, context="spawn"),
        lambda agent: agent.batch_evaluate(4, 10**12),
        lambda agent: agent.collect_data(10**8, n_sample=10**9),
        lambda agent: agent.deploy(seed=range(10**30)),
        lambda agent: compare("DQN", "CartPole-v1", 10**9),
    ],
)
def test_a_huge_argument(call, monkeypatch):
    monkeypatch.setattr("ding_like.envs.vector.subproc.machine_memory", lambda: 2**34)
    with pytest.raises(ValueError, match="at most"):
        call(small_agent("DQN"))
    assert not os.listdir()


def test_more_envs_than_episodes_are_never_made():
    assert len(small_agent("DQN").batch_evaluate(10**8, 2).returns) == 2


@pytest.fixture
def small_machine(monkeypatch):
    for module in ("utils", "training"):
        monkeypatch.setattr(f"ding_like.{module}.memory.machine_memory", lambda: 10**8)


@pytest.mark.usefixtures("small_machine")
@pytest.mark.parametrize("sizes", [[10**4, 10**4], [10**6, 10**7], [10**18], [10**30]], ids=str)
def test_huge_layers(sizes):
    with pytest.raises(ValueError, match="memory.*Lower the sizes in cfg.policy"):
        small_agent("DQN", policy__model__encoder_hidden_size_list=sizes)


@pytest.mark.usefixtures("small_machine")
def test_what_only_a_product_of_counts_makes_too_large():
    with pytest.raises(ValueError, match="GB of memory.*Lower cfg.env.frame_stack"):
        small_agent("DQN", Sampling(gym.spaces.Box(0, 1, (10**4,))), env__frame_stack=10**4)
    with pytest.raises(ValueError, match="GB of memory.*Lower cfg.policy.learn.batch_size"):
        small_agent("DQN", policy__learn__batch_size=10**6).train()
    with pytest.raises(ValueError, match="GB of memory.*Lower cfg.policy.learn.num_actions"):
        small_offline("CQL", policy__learn__num_actions=10**9).train()
    with pytest.raises(ValueError, match="members=1000000000.*GB of memory"):
        small_offline("MOPO", policy__dynamics__members=10**9)
    with pytest.raises(ValueError, match="hidden_size_list.*GB of memory"):
        small_offline("BC", env=None, policy__fqe__hidden_size_list=[10**5] * 2).train()
    assert not os.listdir()
    config = {
        "model": {"model_name": "m", "m": {"train_schedule": ["vae_s"]}},
        "train": {"vae_s": {"latent_size": 1e9}},
    }
    with pytest.raises(ValueError, match="latent_size=1000000000.*GB of memory"):
        Trainer(agent := small_offline("BC"), agent.dataset, config).train()
    with pytest.raises(ValueError, match="does not fit in memory"):
        ReplayBuffer(1, 1, max_size=1e18).add([0], [0], [0], [0], 0, 0)


@pytest.mark.skipif(not hasattr(psutil.Process, "num_fds") or not hasattr(os, "fork"), reason="needs POSIX")
def test_workers_leave_no_descriptor_open():
    agent = small_agent("PPOF")
    counts = []
    gc.collect()
    gc.disable()
    try:
        for _ in range(3):
            agent.train(16, context="fork")
            agent.batch_evaluate(2, 2, context="fork")
            counts.append(psutil.Process().num_fds())
    finally:
        gc.enable()
    assert counts[0] == counts[-1]


@pytest.mark.parametrize("name", ["n_sample", "n_episode"])
def test_a_dataset_that_could_never_be_finished_is_refused(name):
    with pytest.raises(ValueError, match=name):
        small_agent("DQN").collect_data(**{name: 10**15})


def test_a_gpu_offers_what_other_programs_leave_free():
    answers = {"is_initialized": lambda: True, "mem_get_info": lambda _: (3, 80), "memory_reserved": lambda _: 2}
    with mock.patch.multiple(torch.cuda, **answers):
        assert memory_of(torch.device("cuda")) == 5


@pytest.mark.parametrize(
    ("space", "named"),
    [
        ("discrete", "SAC or DQN"),
        ("multi-discrete", "DQN"),
        ("continuous", "SAC"),
        ("hybrid", None),
        (gym.spaces.Box(-np.inf, np.inf, (1,)), None),
    ],
)
def test_the_advice_on_slow_envs_names_agents_that_take_the_env(space, named, caplog):
    env = Counting(action_space=space)
    if notice := slow_env_notice(small_agent("PPOF", env).components.state, False):
        notice.add_cycle(100, 20, 1)
    assert f"time. {named} with cfg.preset" in caplog.text if named else notice is None
    for name in named.split(" or ") if named else ():
        small_agent(name, env, preset="sample_efficient")
