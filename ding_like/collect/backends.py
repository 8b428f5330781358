"""Whether a verb's envs step here or on Ray. Nothing else needs to know."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager

from ding_like.collect.collector import Collector
from ding_like.collect.episodes import EpisodeRunner
from ding_like.collect.ray.remote_collector import RemoteCollector, RemoteEpisodeRunner
from ding_like.collect.ray.worker_pool import RemoteEnvs, WorkerPool
from ding_like.envs.factory import EnvFactory
from ding_like.envs.vector.vec_env import VecEnv
from ding_like.policy.state import AgentState

Envs = VecEnv | RemoteEnvs


def open_envs(stack: ExitStack, core: AgentState, debug: bool) -> Callable[[EnvFactory, int, str | None], Envs]:
    """A function of a source, a size and a context. The groups that it opens share actors, and close with ``stack``."""
    if core.config.env.backend == "ray" and not debug:
        return stack.enter_context(closing(WorkerPool(core))).open
    return lambda source, size, context: stack.enter_context(core.envs(source, size, context, debug))


def collector_for(core: AgentState, envs: Envs, seeds: Callable[[int], list[int]]) -> Collector:
    return RemoteCollector(core, envs, seeds) if isinstance(envs, RemoteEnvs) else Collector(core, envs, seeds)


def episode_runner_for(core: AgentState, envs: Envs, episode_cap: int) -> EpisodeRunner:
    return RemoteEpisodeRunner(envs) if isinstance(envs, RemoteEnvs) else EpisodeRunner(core, envs, episode_cap)


@contextmanager
def playing(
    core: AgentState, source: EnvFactory, size: int, context: str | None, debug: bool
) -> Iterator[EpisodeRunner]:
    with ExitStack() as stack:
        yield episode_runner_for(core, open_envs(stack, core, debug)(source, size, context), source.episode_cap)
