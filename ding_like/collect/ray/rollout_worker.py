"""The rollout worker, which runs in a Ray actor."""

import pickle
from contextlib import ExitStack
from typing import Any

import cloudpickle
import torch

from ding_like.collect.acting import ExploringAct
from ding_like.collect.collector import Collector
from ding_like.collect.episode_infos import EpisodeInfo
from ding_like.collect.episodes import Episode, EpisodeRunner, RandomAct
from ding_like.collect.opening import open_envs
from ding_like.data.batch import Rollout
from ding_like.envs.requests import EnvRequest
from ding_like.envs.vector.vec_env import VecEnv
from ding_like.learn.compilation import Compilation
from ding_like.policy.state import AgentState, deserialize_policy, stateless
from ding_like.utils.seeding import Stream, derive_seed, seed_process
from ding_like.utils.tensors import map_tensors


class _Array:
    """A tensor that travels as a NumPy array, which pickles many times faster, and arrives as a tensor."""

    def __init__(self, tensor: torch.Tensor) -> None:
        self._array = tensor.cpu().numpy()

    def __reduce__(self) -> tuple[object, ...]:
        return torch.from_numpy, (self._array,)


def pack_weights(state: AgentState) -> bytes:
    """All that changes how the policy acts, for a worker's copy."""
    return pickle.dumps(map_tensors(state.policy.acting_state_dict(), _Array))


class RolloutWorker:
    """A Ray actor with a copy of the policy. It holds its share of each ``RemoteEnvs`` of a verb, by number."""

    def __init__(self) -> None:
        self._stack = ExitStack()
        self._collector: Collector | None = None
        self._runners: dict[int, EpisodeRunner] = {}

    def open(self, policy: bytes, number: int, share: bytes, edits: list[list[EnvRequest]]) -> None:
        """``edits`` are those that the envs of a lost predecessor had been sent."""
        if not self._runners:
            torch.set_num_threads(1)
            self._state = deserialize_policy(policy)
        factory, size, context = cloudpickle.loads(share)
        envs = self._stack.enter_context(open_envs(self._state, factory, size, context, debug=context is None))
        for requests in edits:
            envs.request(requests)
        self._runners[number] = EpisodeRunner(self._state, envs, factory.episode_cap)

    def request(self, number: int, _weights: bytes, requests: list[EnvRequest]) -> list[Any]:
        return self._runners[number].envs.request(requests)

    def collect(
        self, number: int, weights: bytes, seeds: list[int], steps: int, at_random: bool
    ) -> tuple[Rollout, list[float], list[EpisodeInfo], bool]:
        """The steps, the returns and infos of the episodes that ended, and whether the envs began anew."""
        policy = self._state.policy
        policy.load_state_dict(pickle.loads(weights))
        starts_anew = self._collector is None
        collector = self._collector = self._collector or self._start_collector(self._runners[number].envs, seeds)
        collector.returns.clear()
        collector.infos.clear()
        rollout = collector.collect(stateless(policy.random_actions) if at_random else self._explore, steps)
        return rollout, list(collector.returns), list(collector.infos), starts_anew

    def _start_collector(self, envs: VecEnv, seeds: list[int]) -> Collector:
        policy = self._state.policy
        seed_process(derive_seed(seeds[0], Stream.PROCESS))
        policy.generator.manual_seed(derive_seed(seeds[0], Stream.POLICY))
        self._explore = ExploringAct(policy, Compilation(policy), envs.size)
        return Collector(self._state, envs, lambda _: seeds)

    def play(
        self, number: int, weights: bytes, seeds: list[int], noise_seed: int | None, at_random: bool, *options: Any
    ) -> list[Episode]:
        """Greedily, or with noise from ``noise_seed``. The ``options`` are those of ``EpisodeRunner.play``."""
        self._state.policy.load_state_dict(pickle.loads(weights))
        seed = derive_seed(noise_seed or 0, Stream.ACT, seeds[0])
        act = RandomAct(self._state, seed) if at_random else self._state.as_act(noise_seed is None, seed)
        return self._runners[number].play(act, seeds, *options)

    def close(self) -> None:
        self._stack.close()
