"""The collector and the player for envs on Ray. Actors act with their copy of the policy, in the way of ``act``."""

from collections import deque
from collections.abc import Callable
from typing import Any

import torch

from ding_like.collect.collector import RECENT_EPISODES, Collector
from ding_like.collect.episodes import Episode, EpisodeRunner
from ding_like.collect.ray.worker_pool import RemoteEnvs
from ding_like.data.batch import Rollout
from ding_like.policy.state import Act, AgentState


class RemoteCollector(Collector):
    def __init__(self, core: AgentState, envs: RemoteEnvs, seeds: Callable[[int], list[int]]) -> None:
        self.core, self._envs, self._seeds = core, envs, seeds
        self.returns = deque(maxlen=RECENT_EPISODES)

    def collect(self, act: Act, steps: int) -> Rollout:
        at_random = act == self.core.policy.random_actions
        answers = self._envs.ask("collect", self._seeds(self._envs.size), steps, at_random)
        chunks, returns, anew = zip(*answers, strict=True)
        if any(anew):  # or n-step returns would run on from a lost env's episode into its successor's
            self.core.cut()
        self.returns.extend(score for scores in returns for score in scores)
        return Rollout.joined(chunks, axis=1)


class RemoteEpisodeRunner(EpisodeRunner):
    """An episode that is lost is played again from its start."""

    def __init__(self, envs: RemoteEnvs) -> None:
        self._envs, self.size = envs, envs.size

    def play(self, act: Any, seeds: list[int], record: bool, budget: float, on_frame: Any = None) -> list[Episode]:
        assert on_frame is None
        noise = None
        if (generator := act.generator) is not None:
            noise = int(torch.randint(2**31, (), generator=generator, device=generator.device))
        return [episode for part in self._envs.ask("play", seeds, noise, record, budget) for episode in part]
