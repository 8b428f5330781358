"""What runs in an actor."""

import pickle
from contextlib import ExitStack
from typing import Any

import cloudpickle
import torch

from ding_like.collect.acting import ExploringAct
from ding_like.collect.collector import Collector
from ding_like.collect.episodes import Episode, EpisodeRunner
from ding_like.data.batch import Rollout
from ding_like.envs.vector.vec_env import VecEnv
from ding_like.learn.compilation import Compilation
from ding_like.policy.state import AgentState, deserialize_policy
from ding_like.utils.seeding import Stream, derive_seed, seed_process


def acting_state(core: AgentState) -> bytes:
    """All that changes how the policy acts. Arrays pickle many times faster than tensors."""
    parts = {name: core.policy.parts[name].state_dict() for name in ("model", "inputs")}
    arrays = {name: {key: value.cpu().numpy() for key, value in part.items()} for name, part in parts.items()}
    return pickle.dumps((arrays, core.policy.counters.state_dict()))


class RolloutWorker:
    """Holds a part of each of a verb's groups of envs, which it knows by number."""

    def __init__(self) -> None:
        self._stack = ExitStack()
        self._collector: Any = None
        self._players: dict[int, EpisodeRunner] = {}

    def open(self, plan: bytes, number: int, part: bytes) -> None:
        if not self._players:
            torch.set_num_threads(1)
            self._core = deserialize_policy(plan)
        source, size, context = cloudpickle.loads(part)
        group = self._stack.enter_context(self._core.envs(source, size, context, debug=context is None))
        self._players[number] = EpisodeRunner(self._core, group, source.episode_cap)

    def _follow(self, state: bytes) -> None:
        arrays, counters = pickle.loads(state)
        parts = {name: {key: torch.from_numpy(value) for key, value in part.items()} for name, part in arrays.items()}
        self._core.policy.load_state_dict(parts | {"counters": counters})

    def collect(
        self, number: int, state: bytes, seeds: list[int], steps: int, at_random: bool
    ) -> tuple[Rollout, list[float], bool]:
        """The steps, the returns of the episodes that ended in them, and whether the envs began anew with ``seeds``."""
        self._follow(state)
        if anew := self._collector is None:
            self._start(self._players[number].group, seeds)
        collector = self._collector
        collector.returns.clear()
        self._explore.start_rollout()
        rollout = collector.collect(self._core.policy.random_actions if at_random else self._explore, steps)
        return rollout, list(collector.returns), anew

    def _start(self, group: VecEnv, seeds: list[int]) -> None:
        policy = self._core.policy
        seed_process(derive_seed(seeds[0], Stream.PROCESS))
        policy.generator.manual_seed(derive_seed(seeds[0], Stream.POLICY))
        self._explore = ExploringAct(policy, Compilation(policy), group.size)
        self._collector = Collector(self._core, group, lambda _: seeds)

    def play(
        self, number: int, state: bytes, seeds: list[int], noise: int | None, record: bool, budget: float
    ) -> list[Episode]:
        """Greedily, or with noise from the seed ``noise``."""
        self._follow(state)
        act = self._core.acting(noise is None, derive_seed(noise or 0, Stream.ACT, seeds[0]))
        return self._players[number].play(act, seeds, record, budget)

    def close(self) -> None:
        self._stack.close()
