"""The one check of an id, a class or a function: two of its envs, stepped in turn, must give what each gives alone."""

import itertools
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple

from ding_like.envs.probing import random_play
from ding_like.envs.registry import same_value
from ding_like.envs.spaces.env_spaces import EnvSpaces
from ding_like.envs.vector.vec_env import VecEnv
from ding_like.utils.errors import RunError, UsageError

STEPS = 100  # of each play, through as many episodes as that takes


class Verdict(NamedTuple):
    """What two envs have shown."""

    fault: str | None = None  # why only one env can be used
    ignores_seeds: bool = False  # whether different seeds gave the same episodes


_known: ContextVar[list[tuple[Any, Verdict]]] = ContextVar("verdicts")


@contextmanager
def checking_once() -> Iterator[None]:
    """For a call that makes many agents: within it, and in its forks, each maker of envs is checked only once."""
    token = _known.set(_known.get([]))
    try:
        yield
    finally:
        _known.reset(token)


def check_independence(first: VecEnv, second: VecEnv, env_spaces: EnvSpaces, maker: Any) -> Verdict:
    """``maker`` is all that the envs were made from. An error of an env that plays alone is its own, and is raised."""
    known = _known.get([])
    if not (verdict := next((verdict for each, verdict in known if same_value(each, maker)), None)):
        known.append((maker, verdict := _check(first, second, env_spaces)))
    return verdict


def _check(first: VecEnv, second: VecEnv, env_spaces: EnvSpaces) -> Verdict:
    def play(envs: VecEnv, env_seed: int, action_seed: int) -> Iterator[int]:
        return checksums(envs, env_spaces, STEPS, env_seed, action_seed)

    alone = [list(play(envs, seed, seed)) for seed, envs in enumerate((first, second))]

    def repeats(envs: VecEnv, seed: int) -> bool:
        return all(a == b for a, b in zip(alone[0], play(envs, seed, 0), strict=False))

    try:
        if _agree_in_turn(alone, play(first, 0, 0), play(second, 1, 1)):
            return Verdict(ignores_seeds=repeats(second, 1))
        if not repeats(first, 0):
            return Verdict("an env of it gives other steps for the same seed and actions, so it cannot be checked")
    except (TimeoutError, RunError):
        raise
    except Exception as error:
        cause = error if isinstance(error, UsageError) else repr(error)
        return Verdict(f"two of its envs fail when they step in turn ({cause})")
    return Verdict("two of its envs disturb each other, as if they shared a simulator")


def _agree_in_turn(alone: list[list[int]], first: Iterator[int], second: Iterator[int]) -> bool:
    """The second keeps two steps ahead, since envs that move in step may hide a shared clock."""
    if list(itertools.islice(second, 3)) != alone[1][:3]:
        return False
    for ours, theirs in itertools.zip_longest(alone[0], alone[1][3:]):
        if next(first, None) != ours or next(second, None) != theirs:
            return False
    return True


def checksums(envs: VecEnv, env_spaces: EnvSpaces, steps: int, env_seed: int, action_seed: int) -> Iterator[int]:
    """Of each reset and step of random play."""
    for obs, step in random_play(envs, env_spaces, steps, env_seed, action_seed):
        arrays = (obs, step.reward, step.terminated, step.truncated) if step else (obs,)
        yield zlib.crc32(b"".join(each.tobytes() for each in arrays))
