"""Chooses the env backend: a ``VecEnv`` on this machine, or Ray actors."""

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager

from ding_like.collect.collector import Collector, CollectorBase, Seeds, StepHook
from ding_like.collect.episodes import EpisodeCollector, EpisodeRunner, EpisodeRunnerBase
from ding_like.collect.opening import open_envs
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
        self, factory: EnvFactory, edits: EnvEdits, size: int, context: str | None, here: bool = False, **options: bool
    ) -> Envs:
        """``here`` keeps local envs in this process. ``options`` are those of ``open_vec_env``."""
        envs: Envs
        if self._workers:
            envs = self._workers.open(factory, size, context)
        else:
            envs = self._stack.enter_context(
                open_envs(self._state, factory, size, context, self._debug or here, **options)
            )
        self._stack.enter_context(edits.applied_to(envs))
        return envs


def collector_for(
    state: AgentState, envs: Envs, episode_cap: int, seeds: Seeds, on_step: StepHook | None, full_rollouts: bool
) -> CollectorBase:
    """The collector of whole episodes or of steps, as the policy's loop needs it."""
    if isinstance(envs, RemoteEnvs):
        if on_step:
            raise UsageError(
                "With cfg.env.backend='ray', envs step on other machines, so a callback's on_step cannot be called. "
                "Use on_rollout_end, which gets the same steps."
            )
        is_by_steps = state.policy.loop != "episodes"
        return (
            RemoteCollector(state, envs, seeds) if is_by_steps else EpisodeCollector(RemoteEpisodeRunner(envs), seeds)
        )
    if state.policy.loop != "episodes":
        return Collector(state, envs, seeds, on_step, full_rollouts)
    envs.reset([0])  # a wrong shape shows now, as it does in a `Collector`
    return EpisodeCollector(EpisodeRunner(state, envs, episode_cap, on_step), seeds)


def episode_runner_for(state: AgentState, envs: Envs, episode_cap: int) -> EpisodeRunnerBase:
    return RemoteEpisodeRunner(envs) if isinstance(envs, RemoteEnvs) else EpisodeRunner(state, envs, episode_cap)


@contextmanager
def open_episode_runner(
    state: AgentState, factory: EnvFactory, edits: EnvEdits, size: int, context: str | None, debug: bool
) -> Iterator[EpisodeRunnerBase]:
    with ExitStack() as stack:
        envs = EnvBackend(stack, state, debug).open(factory, edits, size, context)
        yield episode_runner_for(state, envs, factory.episode_cap)
