"""Guards: the Python state that a trace has assumed, and a quick test of whether it still holds.

Compiled code runs no Python. So it is right only while all that the Python could have read stays as it was.
``Reads`` notes which names the code of a call mentions. ``Guards`` follows those names from the function to every
object that they lead to. That covers more than was really read, which can cost speed but never a wrong result.
"""

import builtins
import datetime
import functools
import operator
import pickle
import random
import sys
import time
import weakref
from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from enum import Enum
from types import CodeType, FrameType, FunctionType, GetSetDescriptorType, MemberDescriptorType, MethodType, ModuleType
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

_LIBRARIES = {*sys.stdlib_module_names, "ding_like", "numpy", "torch"}  # whose globals and classes are taken as fixed
_TRACER = ("ding_like.compiler.", "torch._ops", "torch.fx.", "torch.overrides", "torch.utils._python_dispatch")
_SCALARS = (type(None), bool, int, float, complex, str, bytes, np.generic, range, Enum, torch.dtype, torch.device)
_GENERATORS = (random.Random, np.random.RandomState, np.random.Generator)
_MOST_VALUES = 50_000  # beyond these limits, testing the guards would cost more than compiling gains
_MOST_ARRAY_BYTES = 2**18
_MISSING = object()


def _is_users(module: object) -> bool:
    return str(module).partition(".")[0] not in _LIBRARIES


@dataclass
class Reads:
    """What the Python code of a call may have read."""

    names: set[str] = field(default_factory=set)  # of attributes
    code: dict[CodeType, dict[str, Any]] = field(default_factory=dict)  # that ran, with its globals
    computes_names: bool = False  # whether the user's code has getattr or the like, and so may read any attribute
    side_effect: str | None = None  # a call that compiled code would not repeat

    @contextmanager
    def watching(self, ignored: Collection[CodeType] = ()) -> Iterator[None]:
        """Note the code that runs in this scope, apart from ``ignored`` functions and what those call."""
        skipped: FrameType | None = None

        def profile(frame: FrameType, event: str, argument: Any) -> None:
            nonlocal skipped
            if skipped:
                skipped = None if event == "return" and frame is skipped else skipped
            elif event == "call" and (frame.f_code in ignored or frame.f_code.co_name == "__torch_dispatch__"):
                skipped = frame
            elif event == "call" and frame.f_code not in self.code:
                self._note_code(frame.f_code, frame.f_globals)
            elif event == "c_call":
                self._note_builtin(argument, frame.f_globals.get("__name__"))

        profiler: Any = sys.getprofile()
        sys.setprofile(profile)
        try:
            yield
        finally:
            if hasattr(profiler, "enable"):  # cProfile, which is not a function
                profiler.enable()
            else:
                sys.setprofile(profiler)

    def _note_code(self, code: CodeType, its_globals: dict[str, Any]) -> None:
        self.code[code] = its_globals
        module = str(its_globals.get("__name__"))
        if not module.startswith(_TRACER):
            self.names.update(code.co_names, (each for each in code.co_consts if isinstance(each, str)))
            self.computes_names |= _is_users(module) and not {"getattr", "vars", "__dict__"}.isdisjoint(code.co_names)

    def _note_builtin(self, function: Any, calling_module: object) -> None:
        owner = getattr(function, "__self__", None)
        name = function.__name__
        if isinstance(owner, torch.Generator) and name in ("set_state", "manual_seed", "seed", "set_offset"):
            self.side_effect = f"it resets a random generator, in {name}()"
        elif _is_users(calling_module):
            reads_clock = owner is time or (owner is datetime.datetime and name in ("now", "utcnow", "today"))
            uses_file = (owner is builtins and name in ("print", "input")) or name in ("open", "write", "urandom")
            if reads_clock or uses_file:
                self.side_effect = f"it calls {name}()"


class Guards:
    """The present state of all that ``roots`` lead to by the names in ``reads``.

    ``unguardable`` says why that is not enough, if so. One reason is a way into one of the ``changing`` objects,
    which are given by name.
    """

    def __init__(self, roots: Iterable[object], reads: Reads, changing: dict[str, object] | None = None) -> None:
        self.unguardable: str | None = None
        self._reads = reads
        self._changing = {id(value): name for name, value in (changing or {}).items()}
        self._seen: dict[int, object] = {}
        # Most guards are entries of dicts, sizes of dicts and tensors. `map` tests parallel lists at C's speed.
        self._dicts: list[dict[Any, Any]] = []
        self._keys: list[Any] = []
        self._values: list[Any] = []
        self._entry_labels: list[str] = []
        self._sized: list[Collection[Any]] = []
        self._sizes: list[int] = []
        self._size_labels: list[str] = []
        self._attribute_names: dict[int, set[str]] = {}  # by the position of an object's __dict__ in `_sized`
        self._tensors: list[Tensor] = []
        self._tensor_labels: list[str] = []
        self._others: list[tuple[str, Callable[[], Any], Any]] = []  # a label, how to read the value, and the value

        self._pending: deque[tuple[object, str]] = deque((root, type(root).__name__) for root in roots)
        for code, its_globals in reads.code.items():
            module = its_globals.get("__name__")
            if _is_users(module) or module == nn.Module.__module__:  # the latter has the global hooks
                for name in code.co_names:
                    self._entry(its_globals, name, f"the global {name}")
        while self._pending and not self.unguardable:
            self._visit(*self._pending.popleft())
        self._tensor_states = self._read_tensors()

    def changed(self) -> str | None:
        """The name of something that is no longer as it was, or None."""
        if not all(map(operator.is_, map(dict.get, self._dicts, self._keys), self._values)):
            for position, value in enumerate(map(dict.get, self._dicts, self._keys)):
                if not _same(value, self._values[position]):
                    return self._entry_labels[position]
                self._values[position] = value
        if (sizes := list(map(len, self._sized))) != self._sizes:
            for position, size in enumerate(sizes):
                if size != self._sizes[position] and (label := self._resized(position)):
                    return label
            self._sizes = sizes
        if (states := self._read_tensors()) != self._tensor_states:
            pairs = zip(self._tensor_labels, states, self._tensor_states, strict=True)
            return next(label for label, now, before in pairs if now != before)
        for label, read, value in self._others:
            if not _same(read(), value):
                return label
        return None

    def _resized(self, position: int) -> str | None:
        """A new attribute matters only if the code mentions it."""
        if position not in self._attribute_names:
            return self._size_labels[position]
        label = self._size_labels[position]
        names = self._reads.names.intersection(self._sized[position]) ^ self._attribute_names[position]
        return f"{label}.{min(names)}" if names else None

    def _read_tensors(self) -> list[Any]:
        return list(zip(map(Tensor.data_ptr, self._tensors), map(_TENSOR_FLAGS, self._tensors), strict=True))

    # Kinds of guard.

    def _entry(self, owner: dict[Any, Any], key: Any, label: str) -> None:
        if key in owner:
            self._dicts.append(owner)
            self._keys.append(key)
            self._values.append(dict.get(owner, key))
            self._entry_labels.append(label)
            self._pending.append((self._values[-1], label))

    def _size(self, container: Collection[Any], label: str) -> None:
        self._sized.append(container)
        self._sizes.append(len(container))
        self._size_labels.append(label)

    def _other(self, read: Callable[[], Any], label: str) -> None:
        value = read()
        self._others.append((label, read, value))
        self._pending.append((value, label))

    # The walk.

    def _visit(self, value: Any, label: str) -> None:
        if isinstance(value, _SCALARS) or id(value) in self._seen:
            return
        self._seen[id(value)] = value  # kept, so that no other object gets its id
        is_container = isinstance(value, dict | tuple | frozenset | list | deque | set)
        if len(self._values) + len(self._seen) + (len(value) if is_container else 0) > _MOST_VALUES:
            self.unguardable = f"it can reach too many Python values to watch them all, as in {label}"
        elif isinstance(value, Tensor):
            self._visit_tensor(value, label)
        elif isinstance(value, np.ndarray):
            self._visit_array(value, label)
        elif isinstance(value, _GENERATORS):
            self._other(functools.partial(pickle.dumps, value), f"the state of {label}")
        elif isinstance(value, Iterator):
            self.unguardable = f"it uses the iterator {label}"
        elif isinstance(value, FunctionType | MethodType | functools.partial | weakref.ref):
            self._visit_callable(value, label)
        elif isinstance(value, ModuleType):
            if _is_users(value.__name__) or value.__name__ == "os":  # for os.environ
                self._visit_attributes(value, value.__name__)
        elif isinstance(value, type):
            self._visit_class(value)
        else:
            if is_container:
                self._visit_container(value, label)
            self._visit_attributes(value, type(value).__name__)
            self._pending.append((type(value), label))

    def _visit_tensor(self, tensor: Tensor, label: str) -> None:
        """Compiled code reads a tensor's values anew each time, but from the same memory."""
        if tensor.layout == torch.strided:
            self._tensors.append(tensor)
            self._tensor_labels.append(f"the memory, requires_grad or a hook of {label}")
            self._pending.append((_TENSOR_FLAGS(tensor)[1], f"the hooks of {label}"))
        if vars(tensor):
            self._visit_attributes(tensor, label)

    def _visit_array(self, array: np.ndarray, label: str) -> None:
        if array.nbytes > _MOST_ARRAY_BYTES or array.dtype.hasobject:
            self.unguardable = f"it uses the NumPy array {label}, which is too large to watch (make it a tensor)"
        else:
            self._other(array.tobytes, label)

    def _visit_callable(self, function: Any, label: str) -> None:
        if isinstance(function, MethodType):
            self._pending += [(function.__self__, label), (function.__func__, label)]
        elif isinstance(function, functools.partial):
            self._pending += [(part, label) for part in (function.func, function.args, function.keywords)]
        elif isinstance(function, weakref.ref):
            self._pending.append((function(), label))
        elif function.__code__ in self._reads.code:
            for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
                self._other(functools.partial(_contents, cell), f"the variable {name}")
            for defaults in (function.__defaults__, function.__kwdefaults__):
                self._pending.append((defaults, f"a default argument of {function.__name__}()"))
            if _is_users(function.__module__):
                self._visit_attributes(function, function.__name__)

    def _visit_container(self, container: Any, label: str) -> None:
        if isinstance(container, dict):
            self._size(container, label)
            for key in container:
                # A module keeps its parts in dicts, but its user knows them as attributes.
                owner, _, name = label.rpartition(".")
                is_part = name in ("_modules", "_parameters", "_buffers")
                self._entry(container, key, f"{owner}.{key}" if is_part else f"{label}[{key!r}]")
        elif isinstance(container, tuple | frozenset):
            self._pending += [(item, label) for item in container]
        else:
            self._other(functools.partial(tuple, container), label)

    def _visit_attributes(self, owner: Any, label: str) -> None:
        names = self._reads.names
        attributes = getattr(owner, "__dict__", None)
        if isinstance(attributes, dict):
            reads_all = self._reads.computes_names and _is_users(type(owner).__module__)
            read = [name for name in attributes if reads_all or name in names]
            if read and id(owner) in self._changing:
                self.unguardable = f"it reads {self._changing[id(owner)]}.{read[0]}, which keeps changing"
            if not reads_all:
                self._attribute_names[len(self._sized)] = set(read)
            self._size(attributes, label)
            for name in read:
                self._entry(attributes, name, f"{label}.{name}")
        if not isinstance(owner, Tensor):
            for name in sorted(names & _fields(type(owner))):  # type: ignore[arg-type]
                read_field = functools.partial(getattr, owner, name, _MISSING)
                if _same(read_field(), read_field()):  # some make a new object each time
                    self._other(read_field, f"{label}.{name}")

    def _visit_class(self, kind: type) -> None:
        for base in kind.__mro__:
            if _is_users(base.__module__):
                for name in vars(base):
                    if name in self._reads.names or self._reads.computes_names:
                        self._other(functools.partial(vars(base).get, name), f"{base.__name__}.{name}")


_TENSOR_FLAGS = operator.attrgetter("requires_grad", "_backward_hooks")


@functools.lru_cache(256)
def _fields(kind: type) -> set[str]:
    """The attributes of a class's objects that are not in their ``__dict__``: slots, and those of C classes."""
    members = ((name, member) for base in kind.__mro__ for name, member in vars(base).items())
    kinds = MemberDescriptorType | GetSetDescriptorType
    return {name for name, member in members if isinstance(member, kinds) and not name.startswith("__")}


def _contents(cell: Any) -> Any:
    try:
        return cell.cell_contents
    except ValueError:  # the variable is not yet assigned
        return _MISSING


def _same(now: Any, before: Any) -> bool:
    """Whether two values are one object, or are equal and cannot change."""
    if now is before:
        return True
    if type(now) is not type(before):
        return False
    if isinstance(now, tuple):
        return len(now) == len(before) and all(map(_same, now, before))
    return isinstance(now, _SCALARS) and bool(now == before)
