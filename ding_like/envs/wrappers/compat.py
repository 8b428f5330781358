"""The wrappers that ``cfg.env.env_wrapper`` asks for, and the compatibility wrappers that every custom env gets."""

import random
from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np
from numpy.random import get_bit_generator, set_bit_generator  # type: ignore[attr-defined]

from ding_like.config.common import EnvConfig
from ding_like.envs.layers import runs_users_code
from ding_like.envs.wrappers import atari
from ding_like.envs.wrappers.slips import MendSlips


def wrap(env: gym.Env, wrappers: str | list[Callable[[gym.Env], gym.Env]]) -> gym.Env:
    if wrappers == "atari_default":
        return atari.preprocessed(env)
    for wrapper in [] if isinstance(wrappers, str) else wrappers:
        env = wrapper(env)
    return env


def frames_of(cfg: EnvConfig) -> int:
    return cfg.frame_stack or (atari.FRAMES if cfg.env_wrapper == "atari_default" else 1)


class Borrowed(gym.Wrapper):
    """Wrapper for an env that outlasts a call: ``close`` leaves it open, and restores its render mode."""

    def __init__(self, env: gym.Env) -> None:
        super().__init__(env)
        self._render_mode = env.unwrapped.render_mode

    def close(self) -> None:
        if self.unwrapped.render_mode != self._render_mode:
            self.unwrapped.render_mode = self._render_mode


class PythonRandomState:
    """A saved state of the global ``random``. As a context manager, it undoes what its block does to ``random``."""

    def __init__(self, seed: int | None = None) -> None:
        generator = random.Random(seed)
        self._state = generator.getstate()
        self._next_word = generator.getrandbits(32)

    def save(self) -> None:
        """Reading the state costs more than a quick env's step, so one draw first shows whether it has moved."""
        word = random.getrandbits(32)
        if word != self._next_word or self._state[2] is not None:  # a spare Gaussian is used up without a draw
            version, words, spare = random.getstate()
            self._state = version, (*words[:-1], words[-1] - 1), spare  # the last is the position: undo that draw
            self._next_word = word

    def restore(self) -> None:
        random.setstate(self._state)

    def __enter__(self) -> None:
        self.save()

    def __exit__(self, *_: object) -> None:
        self.restore()


class PrivateRandomness(gym.Wrapper):
    """Wrapper that gives an env its own state of the global ``random`` and ``np.random``, seeded by ``reset``.

    Its episodes then do not depend on which other envs share its process. The seed also reaches ``np_random``, if
    the env does not pass it on, and the spaces, from which an env may sample an opponent's move.
    """

    def __init__(self, env: gym.Env) -> None:
        super().__init__(env)
        self._seed(None)

    def _seed(self, seed: int | None) -> None:
        self._numpy = np.random.MT19937(seed)
        self._python = PythonRandomState(seed)

    def _privately(self, call: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        outer = get_bit_generator()
        set_bit_generator(self._numpy)
        # Python's state is slow to copy, so `SyncVecEnv` restores the outer one once for all of its envs.
        self._python.restore()
        try:
            return call(*args, **kwargs)
        finally:
            self._python.save()
            set_bit_generator(outer)

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        if seed is not None:
            self._seed(seed)
            env = self.unwrapped
            env.np_random = np.random.default_rng(seed)
            for number, space in enumerate((env.action_space, env.observation_space), 1):
                space.seed(seed + (number << 32))
        return self._privately(self.env.reset, seed=seed, options=options)

    def step(self, action: Any) -> Any:
        return self._privately(self.env.step, action)


def with_compat_wrappers(env: gym.Env) -> gym.Env:
    """Allow for the habits of custom envs: slips in what ``reset`` and ``step`` return, and global random numbers.

    Gymnasium's own envs and wrappers have neither, and are spared the cost.
    """
    return PrivateRandomness(MendSlips(env)) if runs_users_code(env) else env
