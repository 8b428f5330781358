"""Requests to an env: to get an attribute, to set one, or to call a method, on whichever wrapper has it."""

import inspect
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Self

import gymnasium as gym

from ding_like.config.env_kwargs import checked, decoded, import_path_in
from ding_like.config.tree import ConfigError
from ding_like.envs.layers import layers as layers_of
from ding_like.utils.errors import DamagedFile, UsageError
from ding_like.utils.log import warn_once

_ABSENT = object()


@dataclass(frozen=True)
class EnvRequest:
    """One ``get_attr``, ``set_attr`` or ``call`` for one env. For ``set_attr``, ``args`` holds the value."""

    verb: Literal["get_attr", "set_attr", "call"]
    name: str
    args: Sequence[Any] = ()
    kwargs: Mapping[str, Any] = field(default_factory=dict)

    def stored_arguments(self) -> Any:
        """As plain data, or None if a file may not hold this request: it must not reach into Python, or import."""
        arguments = {"args": list(self.args), "kwargs": list(self.kwargs.items())}
        if self.name.startswith("_" if self.verb == "call" else "__") or import_path_in(arguments):
            return None
        try:
            return checked(arguments)
        except ConfigError:
            return None

    @classmethod
    def from_stored(cls, verb: Any, name: str, stored: Any) -> Self:
        arguments = decoded(stored)
        request = cls(verb, name, arguments["args"], dict(arguments["kwargs"]))
        if verb not in ("set_attr", "call") or request.stored_arguments() is None:
            raise DamagedFile(f"The stored edit of the env, {verb}({name!r}), is none that ding_like writes.")
        return request

    def send_to(self, env: Any) -> Any:
        layers = layers_of(env)
        owner = self.owner(layers)
        if owner is None:
            missing = f"{type(layers[-1]).__name__} and its wrappers have no attribute {self.name!r}"
            if self.verb != "set_attr":
                raise UsageError(f"{missing}.")
            warn_once(f"{missing}, so set_attr adds it.")
            owner = layers[-1]
        if self.verb == "set_attr":
            return setattr(owner, self.name, *self.args)
        value = getattr(owner, self.name)
        if self.verb == "call" and not callable(value) and (self.args or self.kwargs):
            raise UsageError(f"The env's {self.name!r} is no method. To change it, use set_attr.")
        return value(*self.args, **self.kwargs) if self.verb == "call" and callable(value) else value

    def owner(self, layers: list[Any]) -> Any:
        """The outermost layer that has the attribute itself. One that only forwards it would hide a new value."""
        if self.verb == "set_attr" and hasattr(gym.Wrapper, self.name):
            return layers[-1]
        owners = [layer for layer in layers if inspect.getattr_static(layer, self.name, _ABSENT) is not _ABSENT]
        return min(owners, key=self._is_unlikely, default=layers[-1] if hasattr(layers[-1], self.name) else None)

    def _is_unlikely(self, layer: Any) -> bool:
        """An env's attribute ``reward`` is meant, and not a ``RewardWrapper``'s method or a wrapper of ours."""
        if self.name in ("reset", "step"):  # which must pass through every wrapper
            return False
        is_method = inspect.isfunction(inspect.getattr_static(layer, self.name))
        return type(layer).__module__.startswith("ding_like.") or (is_method and self.verb != "call")


def replaced_by(request: EnvRequest, history: Sequence[EnvRequest]) -> slice:
    """The part of ``history`` that ``request`` makes needless: the attribute's last value, if no call came after it."""
    for index in reversed(range(len(history))):
        if "call" in (request.verb, history[index].verb):
            break
        if history[index].name == request.name:
            return slice(index, index + 1)
    return slice(0)


def send_to_vector_env(vector: Any, requests: Sequence[EnvRequest]) -> list[Any]:
    """A request for each env of a Gymnasium ``VectorEnv``. A native one is a single object, and gets only the first."""
    inner = vector.unwrapped
    first = requests[0]
    if isinstance(inner, gym.vector.SyncVectorEnv):
        return [request.send_to(env) for request, env in zip(requests, inner.envs, strict=True)]
    if isinstance(inner, gym.vector.AsyncVectorEnv):
        if first.verb != "set_attr":
            return list(inner.call(first.name, *first.args, **first.kwargs))
        inner.set_attr(first.name, [request.args[0] for request in requests])
        return [None] * len(requests)
    if any(request is not first for request in requests):
        raise UsageError(f"{type(inner).__name__} is one object for all its envs. Give one value, such as an array.")
    return [first.send_to(vector)] * len(requests)
