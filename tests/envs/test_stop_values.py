"""A default stop value belongs to the registered task, and a stated one always holds."""

import math

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import wrappers
from helpers import Counting, small_cfg

import ding_like
from ding_like import PPOF, DQNAgent
from ding_like.envs import DingEnvWrapper

pytestmark = pytest.mark.usefixtures("no_curve")


def pole(**kwargs):
    return gym.make("CartPole-v1", **kwargs)


def doubled(env):
    return wrappers.TransformReward(env, lambda reward: 2 * reward)


def stop_value(agent):
    return agent.cfg.env.stop_value


def richer(env):
    env.unwrapped.reward = 2.0
    return env


# Each way to get 10 from a task that pays 5: the arguments of the agent.
EASIER = {
    "wrapper": lambda: {"env": doubled(gym.make("Paid-v0"))},
    "function": lambda: {"env": lambda: doubled(gym.make("Paid-v0"))},
    "edit": lambda: {"env": richer(gym.make("Paid-v0"))},
    "argument": lambda: {"env_id": "Paid-v0", "cfg": {"env.kwargs": {"length": 10}}},
    "cfg's wrapper": lambda: {"env_id": "Paid-v0", "cfg": {"env.env_wrapper": [doubled]}},
    "eval_env": lambda: {"env_id": "Paid-v0", "eval_env": doubled(gym.make("Paid-v0"))},
    "vector": lambda: {"env": gym.make_vec("Paid-v0", 2, wrappers=[doubled])},
    "DI-engine's": lambda: {"env": DingEnvWrapper(doubled(gym.make("Paid-v0")))},
}


@pytest.fixture
def register(monkeypatch):
    def paid(threshold):
        spec = gym.envs.registration.EnvSpec("Paid-v0", Counting, reward_threshold=threshold)
        monkeypatch.setitem(gym.registry, spec.id, spec)

    return paid


def agent_on(way, **dotted):
    arguments = EASIER[way]() if way else {"env_id": "Paid-v0"}
    cfg = small_cfg("A2C", env__n_confirm_step=0, **dotted) | arguments.pop("cfg", {})
    return ding_like.A2CAgent(**arguments, cfg=cfg)


@pytest.mark.parametrize("way", EASIER)
@pytest.mark.parametrize(("threshold", "solved"), [(5, True), (8, False)])
def test_solved_needs_the_threshold_in_the_registered_task_too(way, threshold, solved, register):
    register(threshold)
    result = agent_on(way).train(32)
    assert (result.solved, result.best_eval_value) == (solved, 10)


def test_an_edit_through_agent_envs_does_not_solve_it_even_in_a_callback(register):
    register(8)
    agent = agent_on(None)
    result = agent.train(64, n_iter_log_show=1, callbacks=[lambda _: agent.envs.set_attr("reward", 2.0)])
    assert (result.solved, result.best_eval_value) == (False, 10)


def test_a_stated_value_holds_for_the_env_as_it_is(register):
    register(8)
    assert agent_on("wrapper", env__stop_value=8).train(32).solved
    agent = agent_on("wrapper")
    agent.cfg.env.stop_value = 9
    assert agent.train(32).solved


@pytest.mark.parametrize(
    "make",
    [
        lambda: wrappers.TimeAwareObservation(pole()),
        lambda: wrappers.NormalizeObservation(pole()),
        lambda: wrappers.RescaleAction(gym.make("Pendulum-v1"), np.float32(0), np.float32(1)),
    ],
)
def test_there_is_no_default_if_the_policy_could_not_act_in_the_registered_task(make, capfd):
    assert stop_value(PPOF(env=make())) == math.inf
    assert "cannot act" in capfd.readouterr().err


def test_a_preset_gives_the_value_and_the_cfgs_frame_stack_is_the_agents_own():
    assert stop_value(PPOF("Pendulum-v1", cfg={"env.frame_stack": 2, "env.kwargs.g": 9.81})) == -200
    assert stop_value(PPOF("Pendulum-v1", cfg={"preset": False})) == math.inf


def test_arguments_may_make_another_registered_task():
    assert stop_value(PPOF(env=gym.make("LunarLander-v3", continuous=True))) == 200
    assert stop_value(PPOF(env=pole(max_episode_steps=200))) == 195


@pytest.mark.filterwarnings("ignore:.*out of date")
def test_loading_takes_the_value_of_the_env_that_evaluates_unless_it_was_stated():
    path = DQNAgent("CartPole-v0").save("agent.pth")
    assert stop_value(ding_like.load(path)) == 195
    assert stop_value(ding_like.load(path, env="CartPole-v1")) == 475
    assert stop_value(ding_like.load(path, env=pole().unwrapped.__class__)) == math.inf
    assert stop_value(DQNAgent("CartPole-v1", policy_state_dict=path)) == 475
    judged = ding_like.load(path, eval_env=pole())
    assert (stop_value(judged), stop_value(ding_like.load(judged.save("judged.pth")))) == (475, 195)

    edited_later = DQNAgent("CartPole-v0")
    edited_later.cfg.env.stop_value = 100
    for agent in (edited_later, DQNAgent("CartPole-v0", cfg={"env.stop_value": 100})):
        assert stop_value(ding_like.load(agent.save("stated.pth"), env=doubled(pole()))) == 100
        assert stop_value(DQNAgent("CartPole-v0", policy_state_dict="stated.pth")) == 100
