"""Chooses the env backend: a ``VecEnv`` on this machine, or Ray actors."""

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager

from ding_like.collect.collector import Collector, Seeds, StepHook
from ding_like.collect.episodes import EpisodeRunner, EpisodeRunnerBase
from ding_like.collect.ray.remote_collector import RemoteCollector, RemoteEpisodeRunner
from ding_like.collect.ray.worker_pool import RemoteEnvs, WorkerPool
from ding_like.envs.control import EnvEdits
from ding_like.envs.factory import EnvFactory
from ding_like.envs.vector.vec_env import VecEnv
from ding_like.policy.state import AgentState
from ding_like.utils.errors import UsageError

Envs = VecEnv | RemoteEnvs


class EnvBackend:
    """Opens the envs of one verb where ``cfg.env.backend`` says, or with ``debug`` here. They close with ``stack``."""

    def __init__(self, stack: ExitStack, state: AgentState, debug: bool) -> None:
        self._stack = stack
        self._state = state
        self._debug = debug
        uses_ray = state.config.env.backend == "ray" and not debug
        self._workers = stack.enter_context(closing(WorkerPool(state))) if uses_ray else None

    def open(
        self,
        factory: EnvFactory,
        edits: EnvEdits,
        size: int,
        context: str | None,
        *,
        reports_steps: bool = False,
        overlap: bool = False,
    ) -> Envs:
        """``reports_steps`` says that a callback wants to see each step, with its whole info."""
        envs: Envs
        if self._workers is None:
            opening = self._state.open_envs(
                factory, size, context, self._debug, keep_infos=reports_steps, overlap=overlap
            )
            envs = self._stack.enter_context(opening)
        elif reports_steps:
            raise UsageError(
                "With cfg.env.backend='ray', envs step on other machines, so a callback's on_step cannot be called. "
                "Use on_rollout_end, which gets the same steps."
            )
        else:
            envs = self._workers.open(factory, size, context)
        self._stack.enter_context(edits.applied_to(envs))
        return envs


def collector_for(
    state: AgentState, envs: Envs, seeds: Seeds, on_step: StepHook | None, full_rollouts: bool
) -> Collector | RemoteCollector:
    if isinstance(envs, RemoteEnvs):
        return RemoteCollector(state, envs, seeds)
    return Collector(state, envs, seeds, on_step, full_rollouts=full_rollouts)


def episode_runner_for(
    state: AgentState, envs: Envs, episode_cap: int, on_step: StepHook | None = None
) -> EpisodeRunnerBase:
    if isinstance(envs, RemoteEnvs):
        return RemoteEpisodeRunner(envs, episode_cap)
    return EpisodeRunner(state, envs, episode_cap, on_step)


@contextmanager
def open_episode_runner(
    state: AgentState, factory: EnvFactory, edits: EnvEdits, size: int, context: str | None, debug: bool
) -> Iterator[EpisodeRunnerBase]:
    with ExitStack() as stack:
        envs = EnvBackend(stack, state, debug).open(factory, edits, size, context)
        yield episode_runner_for(state, envs, factory.episode_cap)
