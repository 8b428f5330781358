"""Seeded random play of an env, by which ``solve`` gets to know it, and a job's process is checked."""

import math
import time
from dataclasses import dataclass

import numpy as np

from ding_like.data.rewards import favours_states, reward_gap
from ding_like.envs.factory import EnvFactory
from ding_like.envs.opening import open_vec_env
from ding_like.envs.spaces.actions import Actions
from ding_like.utils.arrays import to_numpy

COLUMNS = ("observation", "reward", "termination", "truncation")


def play(factory: EnvFactory, steps: int, seconds: float = math.inf) -> np.ndarray:
    """A row for each step of one env: the ``COLUMNS``, its seconds and its action. An observation is a weighted sum."""
    rng = np.random.default_rng(0)
    policy_units = Actions(factory.env_spaces.action_space, scale=True)
    rows: list[tuple[float, ...]] = []
    with open_vec_env(factory, 1, debug=True) as envs:
        obs = to_numpy(envs.reset([0]))
        weights = 1 + rng.random(obs.size)
        deadline = time.monotonic() + seconds
        while len(rows) < steps and (not rows or time.monotonic() < deadline):
            action = factory.env_spaces.random_actions(obs, rng)
            began = time.perf_counter()
            step = envs.step(action, [0])
            row = weights @ step.next_obs.ravel(), step.reward[0], step.terminated[0], step.truncated[0]
            obs = to_numpy(envs.reset([len(rows) + 1])) if any(row[2:]) else step.next_obs
            rows.append((*row, time.perf_counter() - began, *policy_units.from_env(action).flat))
    return np.array(rows, float)


@dataclass(frozen=True)
class Probe:
    """What random play has shown."""

    step_seconds: float
    episode_length: float  # the mean or, if no episode has ended, the steps that were taken
    has_task_reward: bool  # and not only a cost of time or of actions
    reward_gap: float  # about the steps between rewards that matter: 1 if they are dense


def probe(factory: EnvFactory, max_seconds: float) -> Probe:
    rows = play(factory, 2000, max_seconds)
    _, reward, terminated, truncated, seconds = rows[:, :5].T
    action = rows[:, 5:].astype(float if factory.env_spaces.actions.continuous_dim else int)
    step_seconds = float(seconds.mean() / (factory.size if factory.is_vector else 1))
    episodes = int(np.count_nonzero(terminated + truncated))
    gap = float(reward_gap(len(rows), abs(reward).sum(), reward @ reward, episodes))
    return Probe(step_seconds, len(rows) / max(episodes, 1), favours_states(reward, action, terminated), gap)
