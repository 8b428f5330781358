"""Whether a verb's envs step here or on Ray. Nothing else needs to know."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager

from ding_like.envs.group import EnvGroup
from ding_like.envs.source import EnvSource
from ding_like.training.collector import Collector
from ding_like.training.core import Core
from ding_like.training.episodes import Player
from ding_like.training.remote.fleet import Fleet, RemoteEnvs
from ding_like.training.remote.stand_ins import RemoteCollector, RemotePlayer

Envs = EnvGroup | RemoteEnvs


def open_envs(stack: ExitStack, core: Core, debug: bool) -> Callable[[EnvSource, int, str | None], Envs]:
    """A function of a source, a size and a context. The groups that it opens share actors, and close with ``stack``."""
    if core.config.env.backend == "ray" and not debug:
        return stack.enter_context(closing(Fleet(core))).open
    return lambda source, size, context: stack.enter_context(core.envs(source, size, context, debug))


def collector_for(core: Core, envs: Envs, seeds: Callable[[int], list[int]]) -> Collector:
    return RemoteCollector(core, envs, seeds) if isinstance(envs, RemoteEnvs) else Collector(core, envs, seeds)


def player_for(core: Core, envs: Envs, episode_cap: int) -> Player:
    return RemotePlayer(envs) if isinstance(envs, RemoteEnvs) else Player(core, envs, episode_cap)


@contextmanager
def playing(core: Core, source: EnvSource, size: int, context: str | None, debug: bool) -> Iterator[Player]:
    with ExitStack() as stack:
        yield player_for(core, open_envs(stack, core, debug)(source, size, context), source.episode_cap)
