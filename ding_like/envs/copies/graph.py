"""The object graph of an env: the objects that it holds, and the user's code that it runs."""

import contextlib
import functools
import gc
import logging
import sys
import types
import weakref
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

ATOMS = (type(None), int, float, complex, str, bytes, np.generic)
_OPAQUE = (type, types.ModuleType, types.FrameType, types.CodeType, logging.Logger)
# Packages whose code is known to keep no state of an env outside that env.
_LIBRARIES = {"gymnasium", "ale_py", "Box2D", "mujoco", "pygame", "numpy", "scipy", "pandas", "torch", "ding_like"}


def package_of(thing: Any) -> str:
    """The top-level package that defines a class or function, or the class of any other object."""
    named = thing if isinstance(thing, type | types.FunctionType) else type(thing)
    return str(getattr(named, "__module__", "builtins")).partition(".")[0]


def is_own(thing: Any) -> bool:
    """Whether a class, a function or an object's class is the user's."""
    package = package_of(thing)
    return package not in _LIBRARIES and package not in sys.stdlib_module_names


def codes(code: types.CodeType) -> Iterator[types.CodeType]:
    """A function's code, and that of the functions inside it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from codes(constant)


@functools.lru_cache(maxsize=4096)
def names_in(code: types.CodeType) -> tuple[str, ...]:
    """The globals and attributes that some code mentions."""
    return tuple(sorted({name for each in codes(code) for name in each.co_names}))


def globals_of(function: types.FunctionType) -> dict[str, Any]:
    """The global variables that a function of the user's mentions."""
    scope = function.__globals__
    return {name: scope[name] for name in names_in(function.__code__) if name in scope} if is_own(function) else {}


def captures(function: types.FunctionType) -> list[Any]:
    """The values that a function takes from outside its arguments."""
    found = [*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values(), *vars(function).values()]
    for cell in function.__closure__ or ():
        with contextlib.suppress(ValueError):  # not yet assigned
            found.append(cell.cell_contents)
    return found + list(globals_of(function).values())


def held_by(thing: Any) -> list[Any]:
    """What a deep copy of ``thing`` would copy next."""
    if isinstance(thing, (*_OPAQUE, types.FunctionType)):
        return []
    if isinstance(thing, np.ndarray):
        return list(thing.flat) if thing.dtype == object else []
    if isinstance(thing, types.BuiltinMethodType):
        return [thing.__self__]
    if isinstance(thing, dict):
        return [*thing, *thing.values(), *getattr(thing, "__dict__", {}).values()]
    if package_of(thing) == "ding_like" and not type(thing).__module__.startswith("ding_like.envs"):
        return []  # an agent that plays the opponent
    # An object's attributes come as a dict or one by one, depending on whether anything has asked for that dict.
    with contextlib.suppress(AttributeError):
        object.__getattribute__(thing, "__dict__")
    return gc.get_referents(thing)


def used_by(thing: Any) -> list[Any]:
    """Like ``held_by``, but also through functions, weak references and the user's classes."""
    if isinstance(thing, types.FunctionType):
        return captures(thing)
    if type(thing) is weakref.ref:
        return [thing()]
    if isinstance(thing, type):
        return [value for kind in thing.__mro__ if is_own(kind) for value in vars(kind).values()]
    return [*held_by(thing), type(thing)]


def walk(roots: Iterable[Any], children: Callable[[Any], list[Any]] = held_by) -> list[Any]:
    """Each object that the roots lead to, once, in an order that is the same for every copy. Atoms are left out."""
    found: dict[int, Any] = {}
    waiting = list(roots)
    while waiting:
        thing = waiting.pop()
        if id(thing) in found or type(thing) in weakref.ProxyTypes or isinstance(thing, ATOMS):
            continue
        found[id(thing)] = thing
        waiting += children(thing)
    return list(found.values())


def own_functions(things: Iterable[Any]) -> list[types.FunctionType]:
    return [thing for thing in things if isinstance(thing, types.FunctionType) and is_own(thing)]


def own_names(things: Iterable[Any]) -> set[str]:
    """All that the user's functions among ``things`` mention."""
    return {name for function in own_functions(things) for name in names_in(function.__code__)}
