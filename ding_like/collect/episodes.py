"""Whole episodes, for evaluation, videos, datasets and PG."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

import numpy as np

from ding_like.collect.collector import LARGEST_REWARD, episode_score, unusable
from ding_like.data.batch import Rollout
from ding_like.envs.spaces.env_spaces import EnvSpaces
from ding_like.envs.vector.vec_env import VecEnv
from ding_like.policy.state import Act, AgentState
from ding_like.utils.log import log


@dataclass
class Episode:
    score: float = 0.0
    length: int = 0
    terminated: bool = False
    truncated: bool = False
    obs: list[np.ndarray] = field(default_factory=list)  # one more than there are steps
    action: list[Any] = field(default_factory=list)
    reward: list[float] = field(default_factory=list)

    def rollout(self, limit: float = math.inf) -> Rollout:
        """The recorded steps, or the first ``limit`` of them. An episode that is cut short is truncated."""
        n = int(min(self.length, limit))
        obs, (terminated, truncated) = np.stack(self.obs[: n + 1]), np.zeros((2, n), bool)
        terminated[-1] = self.terminated and n == self.length
        truncated[-1] = self.truncated or not terminated[-1]
        action, reward = np.array(self.action[:n]), np.array(self.reward[:n], np.float32)
        return Rollout(obs[:-1], action, reward, obs[1:], terminated, truncated)


class EpisodeRunner:
    """Plays one episode per seed, as many at a time as there are envs.

    Every env has a fixed quota and every episode that starts is finished, so short episodes are not favoured.
    """

    def __init__(self, core: AgentState | EnvSpaces, group: VecEnv, default_cap: int) -> None:
        """With an ``EnvSpaces``, actions are in the env's units."""
        self.core, self.group, self.size = core, group, group.size
        self.cap = (isinstance(core, AgentState) and core.config.env.max_eval_steps) or default_cap
        self._told_of_cap = False

    def scores(
        self, act: Act, seeds: Iterable[int], on_frame: Callable[[], None] | None = None, *, alone: bool = False
    ) -> np.ndarray:
        """Raw returns. ``on_frame`` is called after each reset and step. ``alone`` uses only the first env."""
        seeds, scores = iter(seeds), list[float]()
        while batch := list(islice(seeds, 1 if alone else self.size)):
            scores += [episode.score for episode in self.play(act, batch, False, math.inf, on_frame)]
        return np.array(scores)

    def record(self, act: Act, seeds: Iterable[int], steps: float = math.inf) -> Iterator[tuple[float, Rollout]]:
        """Each episode's score and steps, until the seeds run out or there are exactly ``steps`` steps."""
        seeds = iter(seeds)
        while steps > 0 and (batch := list(islice(seeds, self.size))):
            for episode in self.play(act, batch, True, steps):
                if steps > 0:
                    yield episode.score, episode.rollout(steps)
                    steps -= episode.length

    def play(
        self, act: Act, seeds: list[int], record: bool, budget: float, on_frame: Callable[[], None] | None = None
    ) -> list[Episode]:
        """Side by side. An episode is left unfinished once those up to it have ``budget`` steps."""
        observations, to_env = self.core.observations, self.core.actions.to_env
        episodes, live = [Episode() for _ in seeds], list(range(len(seeds)))
        obs, step = observations.first(self.group.reset(live, seeds)), 0

        def fault(row: int, what: str) -> FloatingPointError:
            return unusable(what, f"at step {step} of the episode with seed {seeds[live[row]]}")

        if found := observations.unusable(obs):
            raise fault(*found)
        for episode, first in zip(episodes, obs, strict=True):
            episode.obs.append(first)
        if on_frame:
            on_frame()
        while live:
            action = act(obs)
            results = self.group.step(live, to_env(action))
            obs, step = observations.batch([result[0] for result in results]), step + 1
            if found := observations.unusable(obs):
                raise fault(*found)
            going = []
            for row, (_, reward, terminated, truncated, info) in enumerate(results):
                if not abs(reward) <= LARGEST_REWARD:
                    raise fault(row, "reward")
                episode = episodes[live[row]]
                episode.score += float(reward)
                episode.length += 1
                if record:
                    episode.obs.append(obs[row])
                    episode.action.append(action[row])
                    episode.reward.append(reward)
                if terminated or truncated:
                    episode.terminated, episode.truncated = bool(terminated), bool(truncated)
                    episode.score = episode_score(episode.score, info)
                elif episode.length >= self.cap:
                    self._tell_of_cap()
                # Episodes are kept in order, so this one is cut once it and those before it fill the budget.
                elif budget == math.inf or sum(other.length for other in episodes[: live[row] + 1]) < budget:
                    going.append(row)
            if len(going) < len(live):
                obs, live = obs[going], [live[row] for row in going]
            if on_frame:
                on_frame()
        return episodes

    def _tell_of_cap(self) -> None:
        if not self._told_of_cap:
            log.warning(
                f"An episode had not ended after {self.cap:,} steps and was cut. cfg.env.max_eval_steps sets this cap."
            )
        self._told_of_cap = True
