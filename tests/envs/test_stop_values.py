"""A default stop value holds only while the env that evaluates has the registered rewards and time limit."""

import math

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import wrappers
from helpers import Counting

import ding_like
from ding_like import PPOF, DQNAgent
from ding_like.envs import DingEnvWrapper
from ding_like.envs.factory import EnvFactory

pytestmark = pytest.mark.usefixtures("no_curve")


class Bonus(gym.Wrapper):
    def step(self, action):
        obs, reward, terminated, truncated, info = self.env.step(action)
        if obs[0] > 2:  # which no trial step reaches
            reward += 100
        return obs, reward, terminated, truncated, info


class Immortal(gym.Wrapper):
    def step(self, action):
        obs, reward, _, truncated, info = self.env.step(action)
        return obs, reward, False, truncated, info


class Repeat(gym.Wrapper):
    def step(self, action):
        for _ in range(2):
            result = self.env.step(action)
        return result


class Logged(gym.Wrapper):
    def step(self, action):
        obs, reward, terminated, truncated, info = super().step(action)
        info["paid"] = reward
        return obs * 2, float(reward), terminated, truncated, info


class Counted(gym.Wrapper):
    steps = 0

    def step(self, action):
        self.steps += 1
        return self.env.step(action)


class LoggedBonus(Bonus):
    def step(self, action):
        return super().step(action)


def pole(**kwargs):
    return gym.make("CartPole-v1", **kwargs)


def edited(env, target, **attributes):
    vars(target(env)).update(attributes)
    return env


def doubled(env):
    return wrappers.TransformReward(env, lambda reward: 2 * reward)


def stop_value(agent):
    return agent.cfg.env.stop_value


CHANGED = {
    "TransformReward": lambda: doubled(pole()),
    "NormalizeReward": lambda: wrappers.FlattenObservation(wrappers.NormalizeReward(pole())),
    "Bonus": lambda: Bonus(pole()),
    "LoggedBonus": lambda: LoggedBonus(pole()),
    "Immortal": lambda: Immortal(pole()),
    "Repeat": lambda: Repeat(pole()),
    "MaxAndSkipObservation": lambda: wrappers.MaxAndSkipObservation(pole()),
    "sutton_barto_reward": lambda: pole(sutton_barto_reward=True),
    "_sutton_barto_reward": lambda: edited(pole(), lambda env: env.unwrapped, _sutton_barto_reward=True),
    "time limit is 1000": lambda: pole(max_episode_steps=1000),
    "time limit is 50": lambda: wrappers.TimeLimit(pole(), 50),
    "time limit is 60": lambda: edited(pole(), lambda env: env, _max_episode_steps=60),
    "time limit is gone": lambda: pole().unwrapped,
    "ClipReward": lambda: wrappers.vector.ClipReward(gym.make_vec("CartPole-v1", 2), 0, 0.5),
    "time limit is 70": lambda: gym.make_vec("CartPole-v1", 2, max_episode_steps=70),
    "wrapper TransformReward": lambda: gym.vector.SyncVectorEnv([pole, lambda: doubled(pole())]),
}
HARMLESS = {
    "plain": pole,
    "stated defaults": lambda: pole(render_mode="rgb_array", sutton_barto_reward=False, max_episode_steps=500),
    "a later limit": lambda: wrappers.TimeLimit(pole(), 900),
    "statistics": lambda: wrappers.RecordEpisodeStatistics(wrappers.NormalizeObservation(pole())),
    "observations": lambda: wrappers.FrameStackObservation(wrappers.TimeAwareObservation(pole()), 2),
    "own": lambda: Counted(Logged(pole())),
    "DI-engine's": lambda: DingEnvWrapper(pole()),
    "native vector": lambda: wrappers.vector.RecordEpisodeStatistics(gym.make_vec("CartPole-v1", 2)),
    "sync vector": lambda: gym.make_vec("CartPole-v1", 2, "sync"),
}


@pytest.mark.parametrize("cause", CHANGED)
def test_other_rewards_or_another_limit_drop_it_and_the_log_says_why(cause, capfd):
    assert stop_value(DQNAgent(env=CHANGED[cause]())) == math.inf
    (notice,) = [line for line in capfd.readouterr().err.splitlines() if "stop value" in line]
    assert "475" in notice and cause in notice


@pytest.mark.parametrize("kind", HARMLESS)
def test_harmless_changes_keep_it(kind, capfd):
    assert stop_value(DQNAgent(env=HARMLESS[kind]())) == 475
    assert "stop value" not in capfd.readouterr().err


def test_a_presets_value_follows_the_same_rule():
    assert stop_value(PPOF(env=wrappers.NormalizeReward(gym.make("Pendulum-v1")))) == math.inf
    assert stop_value(PPOF("Pendulum-v1", cfg={"env.kwargs.g": 1.0})) == math.inf
    assert stop_value(PPOF("Pendulum-v1", cfg={"env.kwargs.g": 10})) == -200
    assert stop_value(PPOF("Pendulum-v1", cfg={"env.frame_stack": 2})) == -200
    assert stop_value(PPOF(env=wrappers.RescaleAction(gym.make("Pendulum-v1"), np.float32(0), np.float32(1)))) == -200


def test_a_shaped_reward_solves_nothing():
    shaped = [lambda env: wrappers.TransformReward(env, lambda reward: reward + 1)]
    assert not PPOF("MountainCar-v0", cfg={"env.env_wrapper": shaped}).train(16).solved
    assert stop_value(PPOF("MountainCar-v0", cfg={"env.env_wrapper": [Logged]})) == -110


def test_the_env_that_evaluates_decides():
    assert stop_value(DQNAgent("CartPole-v1", eval_env=doubled(pole()))) == math.inf
    assert stop_value(DQNAgent(env=doubled(pole()), eval_env=pole())) == 475
    path = DQNAgent("CartPole-v1", cfg={"env.kwargs.max_episode_steps": 9}, eval_env=pole()).save("agent.pth")
    assert stop_value(ding_like.load(path, eval_env=pole())) == 475
    assert stop_value(ding_like.load(path)) == math.inf


@pytest.mark.parametrize(
    "fields",
    [
        {"entry_point": lambda length: doubled(Counting(length))},
        {
            "entry_point": Counting,
            "additional_wrappers": (wrappers.ClipReward.wrapper_spec(min_reward=0, max_reward=1),),
        },
    ],
)
def test_wrappers_and_arguments_of_the_registry_belong_to_the_task(fields, monkeypatch):
    spec = gym.envs.registration.EnvSpec("Paid-v0", reward_threshold=3, kwargs={"length": 4}, **fields)
    monkeypatch.setitem(gym.registry, spec.id, spec)
    assert EnvFactory("Paid-v0").departure is None
    assert "ClipReward" in EnvFactory(wrappers.ClipReward(gym.make("Paid-v0"), 0, 0.5)).departure


@pytest.mark.filterwarnings("ignore:.*out of date")
@pytest.mark.parametrize("is_older_file", [False, True])
def test_loading_takes_the_value_of_the_new_env_unless_it_was_stated(is_older_file):
    def saved(agent):
        content = torch.load(agent.save("agent.pth"))
        if is_older_file:
            del content["origin"]["default_stop_value"]
        torch.save(content, "agent.pth")
        return "agent.pth"

    path = saved(DQNAgent("CartPole-v0"))
    assert stop_value(ding_like.load(path)) == 195
    assert stop_value(ding_like.load(path, env="CartPole-v1")) == 475
    assert stop_value(ding_like.load(path, eval_env=pole())) == 475
    assert stop_value(ding_like.load(path, env=doubled(gym.make("CartPole-v0")))) == math.inf
    assert stop_value(DQNAgent(env=doubled(gym.make("CartPole-v0")), policy_state_dict=path)) == math.inf

    edited_later = DQNAgent("CartPole-v0")
    edited_later.cfg.env.stop_value = 100
    for agent in (edited_later, DQNAgent(env=doubled(gym.make("CartPole-v0")), cfg={"env.stop_value": 100})):
        assert stop_value(ding_like.load(saved(agent), env=doubled(pole()))) == 100
        assert stop_value(DQNAgent("CartPole-v0", policy_state_dict=saved(agent))) == 100


def test_a_dropped_value_returns_with_the_plain_env_and_a_stated_one_stays():
    path = DQNAgent(env=doubled(pole())).save("dropped.pth")
    assert stop_value(ding_like.load(path, env=pole())) == 475
    assert stop_value(DQNAgent("CartPole-v1", policy_state_dict=path)) == 475
    for stated in (475, math.inf):
        path = DQNAgent(env=doubled(pole()), cfg={"env.stop_value": stated}).save("stated.pth")
        assert stop_value(ding_like.load(path, env=Bonus(pole()))) == stop_value(ding_like.load(path, env=pole()))
        assert stop_value(ding_like.load(path, env=pole())) == stated


def test_a_stated_value_that_is_the_plain_tasks_is_remarked_on(capfd):
    assert stop_value(DQNAgent(env=doubled(pole()), cfg=DQNAgent("CartPole-v1").cfg)) == 475
    assert "since the cfg states it" in capfd.readouterr().err


@pytest.mark.parametrize(
    ("env_id", "kwargs", "holds"),
    [
        ("LunarLander-v3", {"continuous": True}, True),
        ("LunarLander-v3", {"continuous": True, "enable_wind": True}, False),
        ("BipedalWalker-v3", {"hardcore": True}, False),
        ("Hopper-v5", {"width": 64, "exclude_current_positions_from_observation": False}, True),
        ("Hopper-v5", {"healthy_reward": 5}, False),
    ],
)
def test_arguments_of_gymnasiums_envs(env_id, kwargs, holds):
    pytest.importorskip("mujoco" if env_id == "Hopper-v5" else "Box2D")
    assert (EnvFactory(env_id, {"kwargs": kwargs}).departure is None) == holds
