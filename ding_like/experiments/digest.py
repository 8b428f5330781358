"""A hash of any setting: of its values at any depth, and of the user's code that it refers to.

Unlike a pickle, it is the same in every process. It errs on one side only: equal settings may get different digests,
which costs a run.
"""

import copyreg
import dis
import enum
import functools
import hashlib
import importlib.util
import inspect
import io
import logging
import random
import site
import sys
import sysconfig
import threading
from collections.abc import Iterable, Mapping
from pathlib import Path
from types import BuiltinFunctionType, CodeType, FunctionType, MappingProxyType, MethodType, ModuleType
from typing import Any

import numpy as np
import torch
from gymnasium.envs.registration import EnvSpec
from pydantic import BaseModel

from ding_like.envs.registry import creator_of

_SCALARS = (type(None), type(...), bool, int, float, complex, str, bytes)
# These say where output goes or who may go on, and hold nothing that decides a result.
_WITHOUT_SETTINGS = (logging.Logger, logging.Handler, type(threading.Lock()), type(threading.RLock()))
_CLASS_BOOKKEEPING = ("_abc_impl", "_is_protocol", "_is_runtime_protocol", "__annotate__", "__annotate_func__")


class Unreadable(Exception):
    """A setting holds an object whose state cannot be read, so nothing shows whether it has changed."""


def digest(value: Any) -> str:
    try:
        return _Hasher({}).hash(value)
    except RecursionError:
        raise Unreadable("objects that are nested too deep") from None


class _Hasher:
    """Hashes one setting. An object that it meets again counts by the order in which it was first met."""

    def __init__(self, seen: dict[int, tuple[int, Any]]) -> None:
        self._seen = seen  # by id; each object is kept alive, so that no other takes its id

    def hash(self, value: Any) -> str:
        if type(value) in _SCALARS:
            return _hashed(repr(value).encode())
        if id(value) in self._seen:
            return f"seen {self._seen[id(value)][0]}"
        if not isinstance(value, tuple | frozenset | np.dtype):  # equal ones of these may or may not be one object
            self._seen[id(value)] = len(self._seen), value
        return _hashed(" ".join([type(value).__qualname__, *map(self.hash, self._parts(value))]).encode())

    def _hash_apart(self, value: Any) -> str:
        """``hash``, without an effect on that of any later object."""
        return (self if type(value) in _SCALARS else _Hasher(dict(self._seen))).hash(value)

    def _parts(self, value: Any) -> Iterable[Any]:
        if type(value) in (list, tuple):
            return value
        if type(value) is dict:
            return value.items()
        if isinstance(value, set | frozenset):  # whose order differs from process to process
            return sorted(map(self._hash_apart, value))
        if type(value) is np.ndarray and not value.dtype.hasobject:
            return str(value.dtype), value.shape, _hashed(value.tobytes())
        if isinstance(value, torch.Tensor):
            return _tensor_parts(value)
        if isinstance(value, _WITHOUT_SETTINGS) or _is_unseeded_generator(value):
            return ()
        if isinstance(value, io.TextIOWrapper | io.BufferedWriter) and value.writable():
            return ()
        if isinstance(value, enum.Enum):
            return type(value), value.name, value.value
        if isinstance(value, EnvSpec):
            return _attributes(vars(value)), _own_creator(value)
        return _code_parts(value) or _pickled_parts(value)


def _is_unseeded_generator(value: Any) -> bool:
    """Whether it is a random generator whose state differs in every process, and so is no setting."""
    if isinstance(value, np.random.Generator):
        entropy = getattr(value.bit_generator.seed_seq, "entropy", None)
        return isinstance(entropy, int) and entropy >= 2**96  # without a seed, NumPy draws 128 bits
    return any(value is getattr(function, "__self__", ...) for function in (random.random, np.random.rand))


def _hashed(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:32]


def _attributes(named: Mapping[Any, Any]) -> tuple[Any, ...]:
    """Names and values, in an order that does not depend on which was set first."""
    return tuple((name, named[name]) for name in sorted(named, key=str))


def _tensor_parts(tensor: torch.Tensor) -> tuple[Any, ...]:
    if torch.nn.parameter.is_lazy(tensor) or tensor.is_meta:
        return ()
    try:
        values = tensor.detach().to_dense().cpu().resolve_conj().contiguous().reshape(-1).view(torch.uint8)
    except RuntimeError as error:
        raise Unreadable(f"a tensor of {tensor.dtype}") from error
    return str(tensor.dtype), tuple(tensor.shape), tensor.requires_grad, _hashed(values.numpy().tobytes())


def _pickled_parts(value: Any) -> tuple[Any, ...]:
    """What pickle would store of an object, which is all that the run's process gets of it."""
    try:
        reducer: Any = copyreg.dispatch_table.get(type(value))
        reduced = reducer(value) if reducer else value.__reduce_ex__(4)
    except Exception as error:
        raise Unreadable(f"a {type(value).__qualname__}") from error
    if isinstance(reduced, str):  # the name of a global
        return type(value), reduced, getattr(value, "__module__", None), getattr(value, "__wrapped__", None)
    maker, arguments, state, items, pairs = (*reduced, None, None, None)[:5]
    state = _attributes(state) if type(state) is dict else state
    return type(value), maker, arguments, state, tuple(items or ()), tuple(pairs or ())


# Code. That of an installed package counts by its name, and the user's own by what it does.


def _code_parts(value: Any) -> tuple[Any, ...] | None:
    """None if ``value`` is not code."""
    if isinstance(value, FunctionType):
        return _function_parts(value)
    if isinstance(value, type):
        return _class_parts(value)
    if isinstance(value, ModuleType):
        return value.__name__, () if _is_installed(value.__name__) else _attributes(_members(value))
    if isinstance(value, CodeType):  # without its line numbers
        names = value.co_names, value.co_varnames, value.co_freevars
        return value.co_code, value.co_exceptiontable, value.co_consts, names
    if isinstance(value, MethodType):
        return value.__func__, value.__self__
    if isinstance(value, BuiltinFunctionType):
        return value.__module__, value.__qualname__, value.__self__
    if isinstance(value, staticmethod | classmethod):
        return (value.__func__,)
    if isinstance(value, property):
        return value.fget, value.fset
    if isinstance(value, functools.cached_property):
        return (value.func,)
    if inspect.ismemberdescriptor(value) or inspect.isgetsetdescriptor(value):
        return (value.__name__,)
    if isinstance(value, MappingProxyType):
        return (dict(value),)
    return None


def _function_parts(function: FunctionType) -> tuple[Any, ...]:
    is_installed = _is_installed(function.__globals__.get("__name__"))
    name = function.__module__, function.__qualname__
    if is_installed and _found_by_name(function) and _is_installed(function.__module__):
        return name
    enclosed = [_content(cell) for cell in function.__closure__ or ()]
    bound = function.__defaults__, function.__kwdefaults__, _attributes(vars(function))
    if is_installed:  # made by a function of that package, such as a decorator
        return name, function.__code__.co_qualname, bound, enclosed
    names = _names_in(function.__code__)
    read = _globals_in(function.__code__) & function.__globals__.keys()
    used = {name: _used_part(function.__globals__[name], names) for name in read if not _is_special(name)}
    return function.__code__, bound, [_used_part(each, names) for each in enclosed], _attributes(used)


def _found_by_name(function: FunctionType) -> bool:
    found: Any = sys.modules.get(function.__module__)
    for name in function.__qualname__.split("."):
        found = getattr(found, name, None)
    return found is function


def _content(cell: Any) -> Any:
    try:
        return cell.cell_contents
    except ValueError:  # the variable has no value yet
        return None


def _names_in(code: CodeType) -> set[str]:
    """The names of the globals and attributes that code uses, with those of the functions in it."""
    return set(code.co_names).union(*(_names_in(each) for each in code.co_consts if isinstance(each, CodeType)))


def _globals_in(code: CodeType) -> set[str]:
    own = {each.argval for each in dis.get_instructions(code) if each.opname in ("LOAD_GLOBAL", "LOAD_NAME")}
    return own.union(*(_globals_in(each) for each in code.co_consts if isinstance(each, CodeType)))


def _used_part(value: Any, names: set[str]) -> Any:
    """Of a module of the user's, only the members with these names. Anything else, whole."""
    if not isinstance(value, ModuleType) or _is_installed(value.__name__) or names & {"getattr", "vars"}:
        return value
    members = _members(value)
    return _attributes({name: _used_part(members[name], names - {name}) for name in names & members.keys()})


def _class_parts(kind: type) -> tuple[Any, ...]:
    if _is_installed(kind.__module__) and _is_global(kind):
        return kind.__module__, kind.__qualname__
    if issubclass(kind, enum.Enum):
        methods = {name: member for name, member in vars(kind).items() if isinstance(member, FunctionType | property)}
        return kind.__qualname__, [(member.name, member.value) for member in kind], _attributes(methods)
    members = _members(kind)
    if issubclass(kind, BaseModel):  # pydantic adds members of its own, some only on first use
        members = {name: member for name, member in members.items() if not name.startswith(("_", "model_"))}
        members["fields"] = [(name, field.default) for name, field in kind.model_fields.items()]
    return kind.__qualname__, kind.__bases__, _attributes(members)


def _is_global(kind: type) -> bool:
    """False for a class that a function has made, which may hold that function's arguments."""
    module = sys.modules.get(kind.__module__)
    is_named = "<locals>" not in kind.__qualname__ and hasattr(module, kind.__qualname__.partition(".")[0])
    return is_named or kind.__module__ == "builtins" or "__dict__" not in dir(kind)  # the last two are native


def _members(owner: type | ModuleType) -> dict[str, Any]:
    """What the user has put into a class or a module, without what Python keeps there."""
    return {
        name: member
        for name, member in vars(owner).items()
        if name not in _CLASS_BOOKKEEPING and (isinstance(member, FunctionType) or not _is_special(name))
    }


def _is_special(name: str) -> bool:
    return name.startswith("__") and name.endswith("__")


def _own_creator(spec: EnvSpec) -> Any:
    """The class or function that an entry point names as text, if it is the user's."""
    is_own = isinstance(spec.entry_point, str) and not _is_installed(spec.entry_point.partition(":")[0])
    return creator_of(spec) if is_own else None


def _is_installed(module_name: str | None) -> bool:
    """Whether a module belongs to Python, to an installed package or to this library. It is not imported."""
    package = (module_name or "__main__").partition(".")[0]
    if package == "ding_like":
        return True
    if package == "__main__":
        return False
    module = sys.modules.get(package)
    spec = getattr(module, "__spec__", None) if module else importlib.util.find_spec(package)
    if spec is None:
        return False
    places = [spec.origin] if spec.has_location else spec.submodule_search_locations or ()
    return all(_is_in_a_library(str(place)) for place in places)


@functools.cache
def _is_in_a_library(place: str) -> bool:
    path = Path(place).resolve()
    folders = (sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages())
    return any(path.is_relative_to(Path(folder).resolve()) for folder in folders)
