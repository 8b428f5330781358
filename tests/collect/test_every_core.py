"""Workers, envs that step apart, and learning that overlaps collecting: none may change a result."""

import multiprocessing
import os
import signal
import time

import gymnasium as gym
import pytest
import torch
from helpers import Noisy, rows, small_agent, weights

import ding_like
from ding_like.collect.collector import Collector
from ding_like.envs import opening
from ding_like.envs.factory import EnvFactory, StepCost
from ding_like.envs.vector import worker
from ding_like.learn.learner import Learner

pytestmark = pytest.mark.usefixtures("no_curve")

FIVE_ENVS = {"env__collector_env_num": 5, "policy__collect__n_sample": 30}


class Jittery(Noisy):
    """Its steps take times that no seed fixes."""

    def step(self, action):
        time.sleep(os.urandom(1)[0] / 2e5)
        return super().step(action)


def with_cores(monkeypatch, cores):
    monkeypatch.setattr(opening, "usable_cores", lambda: cores)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("algorithm", "kind", "cfg"),
    [
        ("PPOF", "discrete", {"policy__model__memory": "gru"}),
        ("PPOF", "continuous", {"policy__model__use_sde": True, "policy__collect__sde_sample_freq": 4}),
        ("TD3", "continuous", {"policy__collect__noise_correlation": 0.8}),
        ("SAC", "continuous", {"policy__collect__overlap": True}),
        ("DQN", "discrete", {}),
    ],
)
def test_weights_depend_on_no_core_worker_or_clock(algorithm, kind, cfg, monkeypatch):
    monkeypatch.setattr("ding_like.collect.acting.ACTIONS_BEFORE_COMPILING", 9)  # in the midst of a rollout
    apart, step_apart = [], Collector._step_apart
    monkeypatch.setattr(Collector, "_step_apart", lambda *arguments: apart.append(cores) or step_apart(*arguments))
    results = []
    for cores, waits, is_users in [(1, False, True), (3, True, True), (4, False, False)]:
        with_cores(monkeypatch, cores)
        agent = small_agent(algorithm, Jittery(action_space=kind), exp_name=str(cores), **FIVE_ENVS, **cfg)
        factory = agent.components.envs.train
        factory.step_cost, factory.runs_users_code = StepCost(0.01, waits), is_users
        agent.train(210)
        results.append((weights(agent).tolist(), [row | {"seconds": 0} for row in rows(agent)]))
    assert results[0] == results[1] == results[2]
    assert set(apart) == (set() if algorithm == "SAC" else {3})


def test_envs_step_together_under_a_layer_that_mixes_their_rows(monkeypatch):
    monkeypatch.setattr(Collector, "_step_apart", None)
    encoder = torch.nn.Sequential(torch.nn.Linear(3, 4), torch.nn.BatchNorm1d(4, track_running_stats=False))
    agent = small_agent("PPOF", Jittery(), policy__model__encoder=encoder, **FIVE_ENVS, env__n_evaluator_episode=2)
    agent.components.envs.train.step_cost = StepCost(0.01, True)
    assert agent.train(30).env_step == 30


@pytest.mark.parametrize(
    ("cost", "cores", "overlap", "workers"),
    [
        (StepCost(1e-5, False), 8, False, 0),
        (StepCost(2e-4, False), 1, False, 0),
        (StepCost(2e-4, False), 2, False, 2),
        (StepCost(2e-4, False), 2, True, 1),
        (StepCost(1e-4, False), 64, False, 4),
        (StepCost(1e-3, False), 8, False, 8),
        (StepCost(1e-2, True), 1, False, 16),
    ],
)
def test_how_many_workers_step_sixteen_envs(cost, cores, overlap, workers, monkeypatch):
    with_cores(monkeypatch, cores)
    factory = EnvFactory("CartPole-v1")
    factory.step_cost = cost
    assert opening._worker_count(factory, 16, 60, overlap) == workers
    factory.runs_users_code = True  # which leaves this process only if it is slow
    assert opening._worker_count(factory, 16, 60, overlap) == workers * (cost.seconds >= 1e-3)


def test_only_an_env_without_code_of_the_users_counts_as_a_librarys():
    def runs_users_code(env):
        return EnvFactory(env).runs_users_code

    shaped = gym.wrappers.TransformReward(gym.make("CartPole-v1"), lambda reward: reward)
    assert [runs_users_code(env) for env in ("CartPole-v1", "Pendulum-v1", shaped, Noisy)] == [False, False, True, True]


LEVEL = {"pay": 0.0}


class ReadsALevel(Noisy):
    def step(self, action):
        obs, _, *rest = super().step(action)
        return obs, LEVEL["pay"], *rest


@pytest.mark.parametrize(("context", "may_edit", "seen"), [(None, True, 1), (None, False, 0), ("fork", True, 0)])
def test_slow_envs_stay_where_a_callback_can_reach_them(context, may_edit, seen, monkeypatch):
    class Curriculum(ding_like.Callback):
        may_edit_envs = may_edit

        def on_rollout_end(self, run, rollout):
            monkeypatch.setitem(LEVEL, "pay", 1.0)

    agent = small_agent("A2C", ReadsALevel(length=1), policy__collect__n_sample=40)
    agent.components.envs.train.step_cost = StepCost(0.01, waits=True)
    agent.train(80, context=context, callbacks=[Curriculum()])
    assert [rows(agent)[-1][f"{kind}_return"] for kind in ("train", "eval")] == [seen, seen]


def test_a_limit_of_cores_must_be_a_number(monkeypatch):
    monkeypatch.setenv("DING_LIKE_CORES", "1")
    assert opening.usable_cores() == 1
    monkeypatch.setenv("DING_LIKE_CORES", "all")
    with pytest.raises(ValueError, match="DING_LIKE_CORES"):
        opening.usable_cores()


def overlapping(overlap=True):
    cfg = {"policy__collect": {"n_sample": 8, "overlap": overlap}, "policy__learn__update_per_collect": 6}
    return small_agent("DQN", "CartPole-v1", env__collector_env_num=2, policy__random_collect_size=8, **cfg)


def test_overlap_takes_the_same_updates_one_rollout_later():
    class Watcher(ding_like.Callback):
        def on_step(self, run, step):
            seen.append(run.train_iter)

    seen = []
    assert overlapping().train(24, callbacks=[Watcher()]).train_iter == overlapping(False).train(24).train_iter == 18
    assert seen == [0, 0, 0, 0, 2, 4, 6, 6, 8, 10, 12, 12]


def test_ctrl_c_in_an_overlapped_update_loses_none(monkeypatch):
    def step(learner, sampled):
        if learner.trainable.counters.train_iter == 8:
            signal.raise_signal(signal.SIGINT)
        return original(learner, sampled)

    original = Learner.step
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Learner, "step", step)
        overlapping().train(48)
    assert ding_like.load("run").resume().train_iter == 36


def test_a_process_that_polls_lets_the_other_have_its_core(monkeypatch):
    ours, theirs = multiprocessing.Pipe()
    theirs.send("answer")
    arrived = []
    monkeypatch.setattr(ours, "poll", lambda: bool(arrived))
    monkeypatch.setattr(worker, "_POLLING_SECONDS", 5)
    monkeypatch.setattr(worker, "_yield_core", lambda: arrived.append(True))
    assert worker._receive(ours, polls=True) == "answer" and arrived == [True]


def test_the_first_weights_do_not_depend_on_torchs_threads():
    alone = weights(ding_like.PPOF("Pendulum-v1"))
    torch.set_num_threads(2)
    try:
        assert torch.equal(weights(ding_like.PPOF("Pendulum-v1")), alone) and torch.get_num_threads() == 2
    finally:
        torch.set_num_threads(1)
