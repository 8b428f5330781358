"""Gives each copy of an env its own stream from every random generator that it uses."""

import ctypes
import random
import sys
from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np

from ding_like.envs.copies.graph import is_own, own_names, package_of, used_by, walk
from ding_like.envs.layers import layers
from ding_like.envs.wrappers.compat import PrivateRandomness

_DRAWS = ("rand", "normal", "uniform", "bernoulli", "multinomial", "poisson", "sample", "choice", "gauss", "shuffle")


class _Stream:
    """One copy's state of a generator, which other copies and the user's program may hold too."""

    def __init__(self, generator: Any) -> None:
        self._generator = generator
        self.get: Callable[[], Any]
        self.set: Callable[[Any], Any]
        if isinstance(generator, np.random.BitGenerator):
            self.get = lambda: generator.state
            self.set = lambda state: setattr(generator, "state", state)
        elif isinstance(generator, random.Random):
            self.get, self.set = generator.getstate, generator.setstate
        elif isinstance(generator, np.random.RandomState):
            self.get, self.set = lambda: generator.get_state(legacy=False), generator.set_state
        else:
            self.get, self.set = generator.get_state, generator.set_state
        self.state = self.get()

    def seed(self, seed: int) -> None:
        generator = self._generator
        if isinstance(generator, np.random.BitGenerator):
            self.state = type(generator)(seed).state
        elif isinstance(generator, random.Random):
            self.state = random.Random(seed).getstate()
        elif isinstance(generator, np.random.RandomState):
            bits = type(generator._bit_generator)(seed)  # noqa: SLF001
            self.state = np.random.RandomState(bits).get_state(legacy=False)
        else:
            self.state = type(generator)(generator.device).manual_seed(seed).get_state()

    def swap(self) -> None:
        other = self.get()
        self.set(self.state)
        self.state = other


class _MersenneStream:
    """A ``_Stream`` of the usual ``RandomState``. Its ``get_state`` takes 60 microseconds, so the bytes are copied."""

    _KEY_AND_POSITION = 4 * (624 + 1)  # bytes

    def __init__(self, generator: np.random.RandomState) -> None:
        self._generator = generator
        self.state = self._take(generator)
        self._put(self.state)

    def _take(self, generator: Any) -> tuple[bytes, float | None]:
        """The bytes, and the second of a pair of normal draws if that is waiting. The generator then has none."""
        address = generator._bit_generator.ctypes.state_address  # noqa: SLF001
        content = ctypes.string_at(address, self._KEY_AND_POSITION)
        normal = generator.standard_normal()
        if ctypes.string_at(address, self._KEY_AND_POSITION) == content:
            return content, normal
        generator.standard_normal()
        return content, None

    def _put(self, state: tuple[bytes, float | None]) -> None:
        generator: Any = self._generator
        content, waiting_normal = state
        if waiting_normal is not None:
            generator.set_state(("MT19937", [0] * 624, 0, True, waiting_normal))
        ctypes.memmove(generator._bit_generator.ctypes.state_address, content, len(content))  # noqa: SLF001

    def seed(self, seed: int) -> None:
        self.state = self._take(np.random.RandomState(np.random.MT19937(seed)))

    def swap(self) -> None:
        other = self._take(self._generator)
        self._put(self.state)
        self.state = other


def _stream_of(generator: Any) -> _Stream | _MersenneStream:
    is_usual = type(generator) is np.random.RandomState and type(generator._bit_generator) is np.random.MT19937  # noqa: SLF001
    return _MersenneStream(generator) if is_usual else _Stream(generator)


class PrivateGenerators(gym.Wrapper):
    """Wrapper that gives an env its own state of the generators that it keeps, seeded by ``reset``.

    An env that seeds a generator itself has the last word.
    """

    def __init__(self, env: gym.Env, generators: list[Any]) -> None:
        super().__init__(env)
        self._streams = list(map(_stream_of, generators))

    def _privately(self, call: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        for stream in self._streams:
            stream.swap()
        try:
            return call(*args, **kwargs)
        finally:
            for stream in self._streams:
                stream.swap()

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        if seed is not None:
            first, *rest = np.random.SeedSequence(seed, spawn_key=(1,)).generate_state(len(self._streams) + 1, "uint64")
            self.np_random = np.random.default_rng(first)  # for an env that does not pass its seed on
            for stream, own_seed in zip(self._streams, rest, strict=True):
                stream.seed(int(own_seed))
        return self._privately(self.env.reset, seed=seed, options=options)

    def step(self, action: Any) -> Any:
        return self._privately(self.env.step, action) if self._streams else self.env.step(action)


def with_own_streams(env: gym.Env) -> gym.Env:
    """An env that runs none of the user's code draws only from ``np_random``, and is spared the cost."""
    things = walk([env], _short_of_generators)
    if not any(map(is_own, things)):
        return env
    names = own_names(things)
    draws = any(word in name for name in names for word in _DRAWS)
    generators = [each for each in map(_generator_in, things) if each is not None and not _is_global(each)]
    torch = sys.modules.get("torch")
    if torch and draws and any(thing is torch or package_of(thing) == "torch" for thing in things):
        generators.insert(0, torch.default_generator)
    if "sample" in names:
        generators += [space.np_random.bit_generator for space in things if isinstance(space, gym.Space)]
    if draws and not any(is_own(layer) or isinstance(layer, PrivateRandomness) for layer in layers(env)):
        env = PrivateRandomness(env)  # for a function inside one of Gymnasium's wrappers
    elif not generators and not any(map(is_own, layers(env))):
        return env
    return PrivateGenerators(env, list({id(each): each for each in generators}.values()))


def _generator_in(thing: Any) -> Any:
    if isinstance(thing, np.random.Generator):
        return thing.bit_generator
    if isinstance(thing, np.random.BitGenerator | np.random.RandomState | random.Random):
        return None if isinstance(thing, random.SystemRandom) else thing
    return thing if package_of(thing) == "torch" and type(thing).__name__ == "Generator" else None


def _short_of_generators(thing: Any) -> list[Any]:
    """A space's generator is left out as well, since it exists only once the space has been sampled."""
    if _generator_in(thing) is not None or isinstance(thing, PrivateRandomness):
        return [thing.env] if isinstance(thing, PrivateRandomness) else []
    if isinstance(thing, gym.Space | gym.Env):
        return [type(thing), *(value for name, value in vars(thing).items() if name != "_np_random")]
    return used_by(thing)


def _is_global(generator: Any) -> bool:
    """Whether it is behind the functions of ``random`` or ``np.random``, which ``PrivateRandomness`` looks after."""
    return any(generator is function.__self__ for function in (random.random, np.random.rand))  # type: ignore[attr-defined]
