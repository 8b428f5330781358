"""The collector and the episode runner for envs on Ray. The workers act, each with its own copy of the policy."""

from collections.abc import Callable
from typing import Any

import torch

from ding_like.collect.acting import ExploringAct
from ding_like.collect.collector import CollectorBase, Seeds
from ding_like.collect.episodes import Episode, EpisodeRunnerBase, FrameHook, RandomAct
from ding_like.collect.ray.worker_pool import RemoteEnvs
from ding_like.data.batch import Rollout
from ding_like.policy.state import Act, AgentState


class RemoteCollector(CollectorBase):
    """Collects rollouts from Ray's workers, as ``Collector`` does from a ``VecEnv``."""

    def __init__(self, state: AgentState, envs: RemoteEnvs, seeds: Seeds) -> None:
        super().__init__()
        self._state = state
        self._envs = envs
        self._seeds = seeds

    def collect(self, act: Act, count: int, meanwhile: Callable[[], None] | None = None) -> Rollout:  # noqa: ARG002
        """``act`` only tells the workers whether to act at random or to explore. Nothing is done meanwhile."""
        answers = self._envs.ask("collect", self._seeds(self._envs.size), count, not isinstance(act, ExploringAct))
        chunks, returns, infos, started_anew = zip(*answers, strict=True)
        if any(started_anew):  # or n-step returns would run on from a lost env's episode into its successor's
            self._state.end_episodes()
        self.returns.extend(score for scores in returns for score in scores)
        self.infos.extend(info for part in infos for info in part)
        return Rollout.joined(chunks, axis=1)


class RemoteEpisodeRunner(EpisodeRunnerBase):
    """Runs episodes on Ray's workers. An episode whose worker is lost is played again from its start."""

    def __init__(self, envs: RemoteEnvs) -> None:
        self.size = envs.size
        self._envs = envs

    def play(
        self, act: Any, seeds: list[int], record: bool, budget: float, limit: float, on_frame: FrameHook | None = None
    ) -> list[Episode]:
        """``act`` only gives its generator, which seeds the workers' noise. Without one they are greedy."""
        assert on_frame is None
        noise_seed = None
        if at_random := isinstance(act, RandomAct):
            noise_seed = int(act.rng.integers(2**31))
        elif act.generator is not None:
            noise_seed = int(torch.randint(2**31, (), generator=act.generator, device=act.generator.device))
        parts = self._envs.ask("play", seeds, noise_seed, at_random, record, budget, limit)
        return [episode for part in parts for episode in part]
