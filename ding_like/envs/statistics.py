"""The statistics that an env's wrappers learn, such as a running mean, which travel with an agent's weights.

They are the numbers of any object with ``mean``, ``var`` and ``count``, and those that a wrapper of observations is
seen to change while the env steps, unless a reset puts them back.
"""

import contextlib
import copy
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import gymnasium as gym
import numpy as np

from ding_like.envs.layers import is_a_librarys, layers
from ding_like.envs.spaces.tree import arrays_in
from ding_like.utils.arrays import copy_of, is_tensor
from ding_like.utils.errors import UsageError

_Slot = tuple[dict[str, Any], str]  # an object's attributes, and the name of one
_MOMENTS = {"mean", "var", "count"}
_SWITCH = "_update_running_mean"  # of Gymnasium's normalising wrappers
_NUMBERS = (int, float, np.number, np.ndarray)
_WRAPPERS = (gym.Wrapper, gym.vector.VectorWrapper)
_OF_REWARDS = (gym.RewardWrapper, gym.wrappers.NormalizeReward, gym.wrappers.vector.NormalizeReward)
_BLIND = (gym.RewardWrapper, gym.ActionWrapper)  # which hand observations on as they are
_ENOUGH_SAMPLES = 1000
_TABLE = 100  # entries, from which on a container is no statistic, and is slow to look through
_STEPS_BETWEEN_LOOKS = 17  # a prime, so that a wrapper which learns every so many steps is met too


class _OfModule(dict):
    """The attributes of one of torch's modules, which keeps its buffers apart from the others."""

    def __init__(self, module: Any) -> None:
        super().__init__(vars(module), **dict(module.named_buffers(recurse=False)))
        self._module = module

    def __setitem__(self, name: str, value: Any) -> None:
        super().__setitem__(name, value)
        setattr(self._module, name, value)


def _is_number(value: Any) -> bool:
    return isinstance(value, _NUMBERS) or is_tensor(value)


def _as_array(number: Any) -> np.ndarray:
    return np.asarray(number.detach().cpu().double() if is_tensor(number) else number)  # NumPy lacks bfloat16


def _copy(number: Any) -> Any:
    return copy_of(number) if is_tensor(number) else copy.copy(number)


def _attributes(thing: Any) -> dict[str, Any]:
    if isinstance(thing, gym.Env | gym.vector.VectorEnv | gym.Space | type):
        return {}
    if hasattr(type(thing), "named_buffers"):
        return _OfModule(thing)
    return thing if type(thing) is dict else getattr(thing, "__dict__", {})


def _named_layers(envs: Sequence[Any]) -> dict[str, Any]:
    """Under names that are the same in another such env: the class's, with a prime for each namesake before it."""
    named: dict[str, Any] = {}
    for env in envs:
        inner = layers(env)[::-1]
        parts = inner[0].envs if isinstance(inner[0], gym.vector.SyncVectorEnv) else ()
        for layer in (*(layer for part in parts for layer in layers(part)[::-1]), *inner):
            name = type(layer).__name__
            while name in named:
                name += "'"
            named[name] = layer
    return named


def _slots(prefix: str, layer: Any) -> Iterator[tuple[str, _Slot]]:
    """The numbers of a layer and of the objects that it holds, and the places that await a first number."""
    own = getattr(layer, "__dict__", {})
    holders = {prefix: own}
    for name, value in own.items():
        holders[f"{prefix}.{name}"] = _attributes(value)
        # A wrapper may have a running mean for each part of a `Dict`.
        if isinstance(layer, _WRAPPERS) and type(value) in (dict, list) and len(value) < _TABLE:
            items = value.items() if type(value) is dict else enumerate(value)
            parts = {f"{prefix}.{name}.{key}": _attributes(item) for key, item in items}
            holders |= {path: part for path, part in parts.items() if part.keys() >= _MOMENTS}
    for path, holder in holders.items():
        if holder is own or len(holder) < _TABLE:
            numbers = (key for key, value in holder.items() if value is None or _is_number(value))
            yield from ((f"{path}.{key}", (holder, key)) for key in numbers)


def _moments(prefix: str, layer: Any) -> list[str]:
    names = []
    for name, (holder, key) in _slots(prefix, layer):
        is_layers_own = holder is vars(layer)  # which has settings beside them
        if is_layers_own and not isinstance(layer, _WRAPPERS):  # an env's own `mean` and `var` describe its task
            continue
        if key == _SWITCH or (holder.keys() >= _MOMENTS and (key in _MOMENTS or not is_layers_own)):
            names.append(name)
    return names


def _may_learn(layer: Any) -> bool:
    """Another wrapper than one of observations is worth trying only if it holds an array of floats."""
    if not isinstance(layer, gym.Wrapper) or isinstance(layer, _BLIND) or is_a_librarys(layer):
        return False
    numbers = (holder[key] for _, (holder, key) in _slots("", layer))
    arrays = (_as_array(each) for each in numbers if isinstance(each, np.ndarray) or is_tensor(each))
    return isinstance(layer, gym.ObservationWrapper) or any(array.dtype.kind == "f" for array in arrays)


@contextlib.contextmanager
def _noting_observations(env: Any) -> Iterator[list[bytes]]:
    seen: list[bytes] = []
    step, is_its_own = env.step, "step" in vars(env)

    def noting(action: Any) -> Any:
        result = step(action)
        seen.extend(part.tobytes() for part in arrays_in(result[0]))
        return result

    vars(env)["step"] = noting
    try:
        yield seen
    finally:
        vars(env).update(step=step) if is_its_own else vars(env).pop("step")


class Statistics:
    """The statistics of envs that live in this process, by name."""

    def __init__(self, envs: Sequence[Any]) -> None:
        self._layers = _named_layers(envs)
        self.names = [name for prefix, layer in self._layers.items() for name in _moments(prefix, layer)]
        self.wrappers = set(self._layers)  # their names, which outlast the envs
        self._of_episodes: set[str] = set()  # numbers that change, but that a reset puts back
        self._cleared: set[str] = set()  # wrappers that might have learned, and were seen not to
        self._watched = {prefix: layer for prefix, layer in self._layers.items() if _may_learn(layer)}

    def __bool__(self) -> bool:
        """Whether there are any, or may come to be."""
        return bool(self.names or self._watched)

    def for_envs(self, envs: Sequence[Any]) -> "Statistics":
        """Those of other envs with the same wrappers, or of none, with what has been found out about these."""
        other = Statistics(envs)
        other.wrappers, other._of_episodes = self.wrappers, self._of_episodes
        other._clear(self._cleared)
        other._adopt(self.names if envs else [])
        return other

    @property
    def normalisers(self) -> set[str]:
        """The layers whose statistics a policy needs, so far as is known yet."""
        owners = {name.partition(".")[0] for name in self.names}
        # The envs of a vector env each have the same wrappers.
        return {owner.rstrip("'") for owner in owners if not isinstance(self._layers[owner], _OF_REWARDS)}

    @property
    def has_users_wrappers(self) -> bool:
        """Whether there may be statistics that only show as the env steps."""
        return bool(self._watched)

    def _slots(self, among: Mapping[str, Any]) -> dict[str, _Slot]:
        return {name: slot for prefix, layer in among.items() for name, slot in _slots(prefix, layer)}

    def read(self) -> dict[str, Any]:
        """As plain data, which a checkpoint can hold."""
        slots = self._slots(self._layers)
        return {name: _as_array(slots[name][0][slots[name][1]]).tolist() for name in self.names if name in slots}

    def write(self, values: Mapping[str, Any]) -> set[str]:
        """The reverse of ``read``. It gives the layers for whose statistics the env has no place."""
        for owner, _, key in (name.partition(".") for name in values):
            if owner in self._watched and key.isidentifier():  # a wrapper may set it only in its first step
                first = getattr(self._watched[owner], key, None)
                if first is None or _is_number(first):
                    vars(self._watched[owner]).setdefault(key, first)
        slots = self._slots(self._layers)
        for name in [name for name in values if name in slots]:
            holder, key = slots[name]
            old, new = holder[key], values[name]
            if key == _SWITCH:
                new = old and new  # what the user has frozen stays so
            if isinstance(old, np.ndarray | np.floating) and old.dtype.kind == "f" and new is not None:
                new = np.array(new, old.dtype)[()]
            elif is_tensor(old) and new is not None:
                new = old.new_tensor(new)
            holder[key] = np.array(new) if isinstance(new, list) else new
            self._adopt([name])
        return {name.partition(".")[0] for name in values if name not in slots and "'" not in name}

    def remember(self) -> Callable[[], None]:
        """A function that puts back all that the wrappers may learn from now on, for runs that take turns."""
        owners = {name.partition(".")[0] for name in self.names}
        among = {owner: self._layers[owner] for owner in owners} | self._watched
        kept = {name: (holder[key], _copy(holder[key])) for name, (holder, key) in self._slots(among).items()}

        def put_back() -> None:
            for name, (holder, key) in self._slots(among).items():
                if name in kept:
                    same, value = kept[name]  # the user may hold the same array, to edit it
                    holder[key] = same if np.array_equal(_as_array(same), _as_array(value)) else _copy(value)
                else:
                    del holder[key]

        return put_back

    def _adopt(self, names: Iterable[str]) -> None:
        self.names += [name for name in names if name not in self.names]

    def _candidates(self) -> dict[str, bytes]:
        slots = self._slots(self._watched).items()
        values = {name: holder[key] for name, (holder, key) in slots if name.replace("'", "") not in self._of_episodes}
        return {name: _as_array(value).tobytes() for name, value in values.items() if value is not None}

    def _changed_since(self, before: Mapping[str, bytes]) -> list[str]:
        return [name for name, value in self._candidates().items() if before.get(name) != value]

    def _clear(self, wrappers: set[str]) -> None:
        self._cleared = wrappers
        self._watched = {name: layer for name, layer in self._watched.items() if name.rstrip("'") not in wrappers}

    def try_wrappers(self, play: Callable[[], Any]) -> None:
        """Go on watching a plain wrapper only if, in a second ``play``, it gets the same and gives something else."""
        plain = {name: each for name, each in self._watched.items() if not isinstance(each, gym.ObservationWrapper)}

        def played() -> dict[str, list[list[bytes]]]:
            with contextlib.ExitStack() as stack:
                seen = {
                    name: [stack.enter_context(_noting_observations(env)) for env in (layer.env, layer)]
                    for name, layer in plain.items()
                }
                play()
            return seen

        if plain:
            first, second = played(), played()
            learners = {name for name in plain if first[name][0] == second[name][0] and first[name] != second[name]}
            self._clear({name.rstrip("'") for name in plain} - {name.rstrip("'") for name in learners})

    def sort_out(self, reset: Callable[[], Any], play: Iterable[Any]) -> None:
        """Tell statistics from an episode's own state, by ``play`` between two resets with one seed."""
        reset()
        first = self._candidates()
        moved = {name for _ in play for name in self._changed_since(first)}
        reset()
        self._adopt(self._changed_since(first))
        self._of_episodes = {name.replace("'", "") for name in moved.difference(self.names)}

    def watching(self, call: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        """Make a call of the env, and count what it changes. A number that only the user edits is a setting."""
        before = self._candidates()
        result = call(*args, **kwargs)
        self._adopt(self._changed_since(before))
        return result

    def watched(self, env: gym.Env) -> gym.Env:
        """One of the envs, in whose steps further statistics are looked for."""
        return _WatchStatistics(env, self) if self._watched else env

    def freeze(self) -> list[str]:
        """Stop the updates of the wrappers that have a switch for it and have seen enough, and give their names."""
        running = [
            layer
            for layer in self._layers.values()
            if getattr(layer, "__dict__", {}).get(_SWITCH)
            and all(_attributes(value).get("count", np.inf) >= _ENOUGH_SAMPLES for value in vars(layer).values())
        ]
        for layer in running:
            layer.update_running_mean = False
        return list(dict.fromkeys(type(layer).__name__ for layer in running))

    def check_followed_by(self, other: "Statistics") -> None:
        """Refuse an env for evaluation whose observations would mean something else."""
        _refuse_lack_of(self.normalisers - other.wrappers)
        if alone := other.normalisers - self.wrappers:
            raise UsageError(f"eval_env has {min(alone)}, but no statistics for it come from the training env.")


def _refuse_lack_of(normalisers: set[str]) -> None:
    if normalisers:
        raise UsageError(
            f"The training env learns statistics in {min(normalisers)}, and eval_env has no such wrapper to take "
            "them over. Give it the same wrappers, or use cfg.env.norm_obs in their place."
        )


class _WatchStatistics(gym.Wrapper):
    """Wrapper that has ``Statistics`` look at each reset, and at some of the steps."""

    def __init__(self, env: gym.Env, statistics: Statistics) -> None:
        super().__init__(env)
        self._statistics = statistics
        self._steps = -1

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        return self._statistics.watching(self.env.reset, seed=seed, options=options)

    def step(self, action: Any) -> Any:
        self._steps += 1
        if self._steps % _STEPS_BETWEEN_LOOKS:
            return self.env.step(action)
        return self._statistics.watching(self.env.step, action)


class _Follower:
    """Starts each episode with the statistics that another env has learned."""

    env: Any

    def __init__(self, env: Any, source: Statistics) -> None:
        super().__init__(env)  # type: ignore[call-arg]
        self._source = source
        self._own = Statistics([env])

    def reset(self, *, seed: Any = None, options: Any = None) -> Any:
        _refuse_lack_of(self._own.write(self._source.read()) & self._source.normalisers)  # one may have begun late
        return self.env.reset(seed=seed, options=options)


class FollowStatistics(_Follower, gym.Wrapper):
    """For a single env."""


class VectorFollowStatistics(_Follower, gym.vector.VectorWrapper):
    """For a vector env."""
