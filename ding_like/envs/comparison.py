"""A statistical test of whether two implementations of an env, which draw other random numbers, are the same task."""

import copy
import math
from typing import Any

import numpy as np

from ding_like.envs.spaces.env_spaces import EnvSpaces
from ding_like.envs.vector.vec_env import VecEnv
from ding_like.envs.wrappers.atari import LIFE_LOST

_PAIRS = 64  # of episodes
_STEPS = 50  # of an episode, at most
_FALSE_ALARM = 1e-3  # a bound on the chance that two equal envs are found to differ
_TOLERANCE = 0.02  # of a value's standard deviation: rounding, and the releases of a physics engine, differ by less

_STATISTICS = ("first value", "second value", "last value", "mean", "standard deviation")


def difference(single: VecEnv, pool: VecEnv, env_spaces: EnvSpaces) -> str | None:
    """A value in which env 0 of ``single`` and that of ``pool`` differ, in words, or None if none is found.

    Both play episodes with the same random actions. If they are one task, each is as likely as the other to have the
    larger statistic in a pair of episodes, so a sign test applies, whatever the env's own noise is.
    """
    space = copy.deepcopy(env_spaces.action_space)
    space.seed(0)
    pairs = []
    for pair in range(_PAIRS):
        actions: list[Any] = []
        while len(actions) < _STEPS:
            actions += [space.sample()] * 2 ** (pair % 4)  # actions that are held lead further from the start
        # A pool breaks off an episode only for a seed, whereas each seed makes an Atari game load its ROM again.
        seeded = ((single, None if pair else 0), (pool, pair))
        pairs.append([_statistics(envs, env_spaces, seed, actions[:_STEPS]) for envs, seed in seeded])
    ours, theirs = np.swapaxes(pairs, 0, 1)  # each [pair, statistic, value]

    *_, means, deviations = ours.swapaxes(0, 1)
    spread = np.sqrt(np.mean(deviations**2, 0) + np.var(means, 0))  # within episodes and between them
    is_tie = np.isclose(theirs, ours, rtol=1e-5, atol=_TOLERANCE * spread + 1e-6)
    signs = np.where(is_tie, 0, np.where(theirs > ours, 1, -1))
    scores = np.abs(signs.sum(0)) / np.sqrt(np.maximum(np.abs(signs).sum(0), 1))
    # Hoeffding's inequality, with Bonferroni's correction for the number of tests.
    if scores.max() <= math.sqrt(2 * math.log(2 * scores.size / _FALSE_ALARM)):
        return None
    statistic, value = np.unravel_index(scores.argmax(), scores.shape)
    names = ["the reward", "the flag terminated", "the loss of a life", "the step count"]
    name = names[value] if value < len(names) else f"entry {value - len(names)} of the observation"
    both = " and ".join(f"{each[:, statistic, value].mean():.4g}" for each in (ours, theirs))
    return f"in short episodes of random play, the {_STATISTICS[statistic]} of {name} averages {both}"


def _statistics(envs: VecEnv, env_spaces: EnvSpaces, seed: int | None, actions: list[Any]) -> np.ndarray:
    """Play one episode. The result has a row for each of ``_STATISTICS``, and a column for each value of a step."""
    observations = [np.array(envs.reset([0], [seed])[0])]
    outcomes = [(0.0, False, False, 0)]
    for count, action in enumerate(actions, 1):
        obs, reward, terminated, truncated, info = envs.step([0], [action])[0]
        observations.append(np.array(obs))
        # EnvPool reports a true end at the very time limit as a cut alone.
        outcomes.append((reward, terminated and not truncated, info.get(LIFE_LOST, False), count))
        if terminated or truncated:
            break
    leaves = env_spaces.observations.split(np.stack(observations))
    steps = np.hstack([outcomes, *(leaf.reshape(len(leaf), -1) for leaf in leaves)], dtype=np.float32)
    return np.stack([steps[0], steps[1], steps[-1], steps.mean(0), steps.std(0)])
