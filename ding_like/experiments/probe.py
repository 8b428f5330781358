"""The short probe with which ``solve`` gets to know an env: an untrained policy plays it."""

import time
from dataclasses import dataclass

import numpy as np

from ding_like.agent.online import Agent
from ding_like.collect.collector import Collector
from ding_like.data.batch import Rollout
from ding_like.data.rewards import has_task_reward, reward_gap, reward_sums
from ding_like.utils.arrays import to_numpy
from ding_like.utils.seeding import Stream, derive_seed, seeded_scope

_STEPS = 2000
_LONGEST_ROLLOUT = 256


@dataclass(frozen=True)
class Probe:
    """What the probe has seen."""

    step_seconds: float
    episode_length: float  # the mean or, if no episode has ended, the steps that were taken
    has_task_reward: bool  # and not only a cost of time or of actions
    reward_gap: float  # about the steps between rewards that matter: 1 if they are dense


def probe(agent: Agent, max_seconds: float) -> Probe:
    """Play one env, or all of a vector env, for a few thousand steps or until the time is up."""
    state = agent.components.state
    factory = agent.components.env_factory
    seed = derive_seed(agent.seed, Stream.COLLECT)
    parts: list[Rollout] = []
    with seeded_scope(state.policy, seed), state.open_envs(factory, factory.size or 1, debug=True) as envs:
        collector = Collector(state, envs, lambda n: [derive_seed(seed, Stream.COLLECT, k) for k in range(n)])
        act = state.acting(False, seed)
        began = time.perf_counter()
        acting_seconds = 0.0

        def timed_act(obs: np.ndarray) -> np.ndarray:
            nonlocal acting_seconds
            start = time.perf_counter()
            action = act(obs)
            acting_seconds += time.perf_counter() - start
            return action

        steps = 0
        while not steps or (steps * envs.size < _STEPS and time.perf_counter() - began < max_seconds):
            length = min(1 + steps // 4, _LONGEST_ROLLOUT)  # short at first, since a step may take long
            parts.append(collector.collect(timed_act, length).map(to_numpy))
            steps += length
        seconds = time.perf_counter() - began - acting_seconds
    rollout = Rollout.joined(parts)
    episodes = rollout.flat(rollout.terminated | rollout.truncated).sum()
    episode_length = float(rollout.size / episodes if episodes else steps)
    gap = reward_gap(*reward_sums(rollout))
    return Probe(seconds / rollout.size, episode_length, has_task_reward(rollout), gap)
