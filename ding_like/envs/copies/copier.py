"""Deep copies of an env that keep its edits, and whose functions point at the copy."""

import contextlib
import copy
import dis
import functools
import io
import pickle
import types
import weakref
from typing import Any

import cloudpickle
import gymnasium as gym
import numpy as np

from ding_like.envs.copies.graph import (
    ATOMS,
    captures,
    codes,
    globals_of,
    held_by,
    is_own,
    names_in,
    own_functions,
    package_of,
    used_by,
    walk,
)
from ding_like.envs.copies.recipes import is_rebuilt, recipe_for, set_attributes
from ding_like.envs.layers import layers
from ding_like.utils.errors import UsageError

_UNCHANGING = (tuple, frozenset, type, types.ModuleType, types.FunctionType, types.BuiltinFunctionType, np.ufunc)
_NEVER_DEEP_COPIED = {types.FunctionType, types.BuiltinFunctionType, weakref.ref}
_WRITES = {"STORE_SUBSCR", "STORE_ATTR", "STORE_SLICE"}
_WRITING_METHODS = {"append", "appendleft", "add", "extend", "insert", "pop", "popleft", "update", "setdefault", "next"}
_COPY_HOOKS = ("__deepcopy__", "__getstate__", "__setstate__", "__reduce__", "__reduce_ex__")


class _Globals(dict[str, Any]):
    """The globals of a copied function: copies of a few variables, over its module's live ones."""

    def __init__(self, module: dict[str, Any]) -> None:
        super().__init__({name: module[name] for name in ("__name__", "__builtins__") if name in module})
        self._module = module

    def __missing__(self, name: str) -> Any:
        return self._module[name]

    def __contains__(self, name: object) -> bool:
        return super().__contains__(name) or name in self._module


class Anatomy:
    """The anatomy of an env at one moment: the objects that a copy needs its own of.

    Those are what the env holds, and whatever its functions capture that leads back to the env. Their other
    captures, such as a global difficulty that a callback raises, stay shared.
    """

    def __init__(self, env: Any) -> None:
        self._env = env
        held = walk([env], _short_of_recipes)
        self._held = {id(thing) for thing in held if not isinstance(thing, _UNCHANGING) and not _is_constant(thing)}
        self._leads_back: dict[int, tuple[Any, bool]] = {}
        self.parts = walk([env], self._copied_with)

    def leads_back(self, value: Any) -> bool:
        if id(value) not in self._leads_back:
            reached = [value] if id(value) in self._held else walk([value], _short_of_classes)
            self._leads_back[id(value)] = value, any(id(thing) in self._held for thing in reached)
        return self._leads_back[id(value)][1]

    def _copied_with(self, thing: Any) -> list[Any]:
        if isinstance(thing, types.FunctionType) or type(thing) is weakref.ref:
            return [value for value in used_by(thing) if self.leads_back(value)]
        return _short_of_recipes(thing)

    def copy(self) -> Any:
        """Objects that need help enter the memo empty, and are filled last, since they may refer to each other."""
        if any(type(part) in _NEVER_DEEP_COPIED for part in self.parts):
            _have_deepcopy_read_its_memo()
        memo: dict[int, Any] = {}
        fills = []
        for part in self.parts:
            if isinstance(part, types.FunctionType) and self.leads_back(part):
                memo[id(part)] = self._empty_function(part, memo)
                fills.append(functools.partial(self._fill_function, part, memo))
            elif package_of(part) == "pygame" and type(part).__name__ in ("Font", "Sound"):
                memo[id(part)] = part
            elif recipe := recipe_for(part):
                memo[id(part)] = recipe.make(*recipe.arguments)
                if recipe.attributes:
                    fills.append(functools.partial(_fill, memo[id(part)], recipe.attributes, memo))
        self._copy_views(memo)
        for part in self.parts:  # `deepcopy` would leave these pointing at the original
            if isinstance(part, types.BuiltinMethodType) and id(part.__self__) in self._held:
                memo[id(part)] = getattr(copy.deepcopy(part.__self__, memo), part.__name__)
            elif type(part) is weakref.ref and id(part()) in self._held:
                memo[id(part)] = weakref.ref(memo.setdefault(id(part()), _blank_for_later(part(), memo, fills)))
        duplicate = copy.deepcopy(self._env, memo)
        for fill in fills:
            fill()
        return duplicate

    def _copy_views(self, memo: dict[int, Any]) -> None:
        """Keep a slice of one of the env's arrays a view of that array."""
        for view in self.parts:
            base = view.base if type(view) is np.ndarray else None
            if type(base) is np.ndarray and id(base) in self._held and base.flags.c_contiguous and base.dtype != object:
                offset = view.ctypes.data - base.ctypes.data
                memo[id(view)] = np.ndarray(view.shape, view.dtype, copy.deepcopy(base, memo), offset, view.strides)

    def _empty_function(self, function: types.FunctionType, memo: dict[int, Any]) -> types.FunctionType:
        cells = [
            memo.setdefault(id(cell), types.CellType()) if self._is_copied(cell) else cell
            for cell in function.__closure__ or ()
        ]
        scope = function.__globals__
        if any(map(self.leads_back, globals_of(function).values())):
            scope = _Globals(scope)
        return types.FunctionType(function.__code__, scope, function.__name__, None, tuple(cells))

    def _is_copied(self, cell: types.CellType) -> bool:
        with contextlib.suppress(ValueError):  # not yet assigned
            return self.leads_back(cell.cell_contents)
        return False

    def _fill_function(self, function: types.FunctionType, memo: dict[int, Any]) -> None:
        def copied(value: Any) -> Any:
            return copy.deepcopy(value, memo) if self.leads_back(value) else value

        new = memo[id(function)]
        for cell in filter(self._is_copied, function.__closure__ or ()):
            memo[id(cell)].cell_contents = copied(cell.cell_contents)
        new.__globals__.update({k: copied(v) for k, v in globals_of(function).items() if self.leads_back(v)})
        new.__defaults__ = tuple(map(copied, function.__defaults__ or ()))
        new.__kwdefaults__ = {name: copied(value) for name, value in (function.__kwdefaults__ or {}).items()}
        vars(new).update({name: copied(value) for name, value in vars(function).items()})

    def check_code(self) -> None:
        """Refuse an env with code that no copy can have to itself."""
        for function in own_functions(self.parts):
            code = function.__code__
            for each in dis.get_instructions(code):
                if each.opname == "STORE_GLOBAL" or (each.opname == "STORE_DEREF" and each.argval in code.co_freevars):
                    raise UsageError(f"{function.__qualname__} keeps state outside the env, in {each.argval!r}")
        own_layers = {id(layer) for layer in layers(self._env)}
        for kind in {type(part) for part in self.parts if is_own(part)}:
            for method in own_functions(used_by(kind)):
                if any(id(value) in own_layers for value in captures(method)):
                    raise UsageError(f"{method.__qualname__} reads the env from a variable outside it")

    def copy_doubt(self) -> str | None:
        """Why a copy may differ from the env, or None if it is exact by construction."""
        has_own_code = any(map(is_own, self.parts))
        for part in self.parts:
            kind = type(part)
            if any(hook in vars(base) for base in kind.__mro__ if is_own(base) for hook in _COPY_HOOKS):
                if hasattr(part, "step") or any(part is each for layer in layers(self._env) for each in _values(layer)):
                    return f"{kind.__name__} copies itself in its own way"
            elif (recipe := recipe_for(part)) and is_rebuilt(recipe):
                if not kind.__module__.startswith("gymnasium.envs.box2d"):
                    return f"{kind.__name__} has to be constructed anew"
            elif has_own_code and _is_native_view(part):
                return "it holds a view of a simulator's array"
        return None

    def outside_state(self) -> list[Any]:
        """The objects that all copies share, and that one of the env's functions may write to."""
        return walk(value for function in own_functions(self.parts) for value in self._writable(function))

    def _writable(self, function: types.FunctionType) -> list[Any]:
        code = function.__code__
        if not (_operations(code) & _WRITES or _WRITING_METHODS.intersection(names_in(code))):
            return []
        shared = [value for value in captures(function) if not self.leads_back(value)]
        return [value for value in shared if not isinstance(value, (*_UNCHANGING, *ATOMS))]

    def sharing_doubt(self) -> str | None:
        """Why copies may disturb one another, or None."""
        for function in own_functions(self.parts):
            if self._writable(function):
                return f"{function.__qualname__} keeps state outside the env"
        for layer in filter(is_own, layers(self._env)):
            for method in own_functions(used_by(type(layer))):
                if method.__name__ != "__init__" and "STORE_GLOBAL" in _operations(method.__code__):
                    return f"{method.__qualname__} keeps state in a global variable"
        return None


def _have_deepcopy_read_its_memo() -> None:
    """From Python 3.14, ``deepcopy`` returns functions and weak references as they are, whatever its memo holds.

    This brings back the earlier order of its checks, which changes the result only for a memo such as ours.
    """
    skipped = vars(copy).get("_atomic_types", set())
    for kind in skipped & _NEVER_DEEP_COPIED:
        vars(copy)["_deepcopy_dispatch"][kind] = lambda thing, _memo: thing
        skipped.discard(kind)
    if copy.deepcopy(copy_env, {id(copy_env): None}) is not None:
        raise UsageError("this version of Python cannot copy the functions that refer to the env")


def _operations(code: types.CodeType) -> set[str]:
    return {instruction.opname for each in codes(code) for instruction in dis.get_instructions(each)}


def _values(thing: Any) -> list[Any]:
    return list(getattr(thing, "__dict__", {}).values())


def _is_native_view(thing: Any) -> bool:
    base = thing
    while isinstance(base, np.ndarray):
        base = base.base
    return base is not thing and (package_of(base) == "mujoco" or type(base).__name__ == "PyCapsule")


def _is_constant(thing: Any) -> bool:
    return isinstance(thing, gym.envs.registration.EnvSpec | np.dtype) or type(thing).__name__ == "Logger"


def _short_of_recipes(thing: Any) -> list[Any]:
    recipe = recipe_for(thing)
    return held_by(thing) if recipe is None else list((recipe.attributes or {}).values())


def _short_of_classes(thing: Any) -> list[Any]:
    return [] if isinstance(thing, type) else used_by(thing)


def _fill(thing: Any, attributes: dict[str, Any], memo: dict[int, Any]) -> None:
    set_attributes(thing, copy.deepcopy(attributes, memo))


def _blank_for_later(thing: Any, memo: dict[int, Any], fills: list[Any]) -> Any:
    if id(thing) in memo:
        return memo[id(thing)]
    blank = object.__new__(type(thing))
    fills.append(functools.partial(_fill, blank, vars(thing), memo))
    return blank


def copy_env(env: Any) -> Any:
    """A deep copy of an env as it is now, with its wrappers, its edits, and functions that point at the copy."""
    return Anatomy(env).copy()


class _Pickler(cloudpickle.Pickler):
    """Pickler that follows the same recipes as ``copy_env``."""

    def __init__(self, file: io.BytesIO, anatomy: Anatomy) -> None:
        super().__init__(file)
        self._functions = {id(part) for part in own_functions(anatomy.parts) if anatomy.leads_back(part)}

    def reducer_override(self, thing: Any) -> Any:
        if id(thing) in self._functions:  # by value, even if it could be imported
            return self._dynamic_function_reduce(thing)
        if recipe := recipe_for(thing):
            return recipe.make, recipe.arguments, recipe.attributes, None, None, set_attributes
        return super().reducer_override(thing)


class Copier:
    """Function that copies an env as it is at each call. It is as faithful after travelling to another process."""

    def __init__(self, env: Any) -> None:
        self.env = env

    def __call__(self) -> Any:
        try:
            return copy_env(self.env)
        except Exception as error:
            raise UsageError(
                f"The env can no longer be copied ({error}). Pass it to a new agent, or to load(path, env=...), "
                "which then uses this one instance."
            ) from error

    def __reduce__(self) -> tuple[Any, ...]:
        file = io.BytesIO()
        _Pickler(file, Anatomy(self.env)).dump(self.env)
        return functools.partial, (pickle.loads, file.getvalue())
