"""Live control of an agent's envs, for curricula and self-play: ``agent.envs``."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any, Literal, Protocol

from ding_like.envs.factory import EnvFactory
from ding_like.envs.requests import EnvRequest, replaced_by
from ding_like.utils.errors import UsageError
from ding_like.utils.log import warn_once

Only = Literal["train", "eval"] | None


class OpenEnvs(Protocol):
    """Envs that take requests: a ``VecEnv``, or envs on Ray."""

    @property
    def size(self) -> int: ...

    def request(self, requests: Sequence[EnvRequest]) -> list[Any]: ...


@dataclass(frozen=True)
class _Edit:
    """A ``set_attr`` or ``call`` that later copies repeat. Copy ``i`` gets request ``i``, modulo their number."""

    requests: Sequence[EnvRequest]
    gave_result: bool = False

    def for_envs(self, envs: OpenEnvs) -> list[EnvRequest]:
        return [self.requests[index % len(self.requests)] for index in range(envs.size)]


class EnvEdits:
    """The edits to the envs of one purpose, training or evaluation, and the copies of those that are open now."""

    def __init__(self) -> None:
        self.count = 0  # of all edits so far, by which an evaluator sees that its envs have changed
        self.open: list[OpenEnvs] = []
        self._history: list[_Edit] = []

    @property
    def differ_by_copy(self) -> bool:
        return any(len(edit.requests) > 1 for edit in self._history)

    @contextmanager
    def applied_to(self, envs: OpenEnvs) -> Iterator[None]:
        """Repeat the edits on new envs, and send them further ones while the block lasts."""
        for edit in list(self._history):
            try:
                envs.request(edit.for_envs(envs))
            except Exception as error:
                self._history = [each for each in self._history if each is not edit]  # or no env could be opened again
                first = edit.requests[0]
                failure = f"agent.envs.{first.verb}({first.name!r}) failed on a new copy of the env, and is dropped"
                if not edit.gave_result:
                    error.add_note(f"{failure}.")
                    raise
                warn_once(f"{failure}: {error}")  # most likely a query that needs an episode under way
        self.open.append(envs)
        try:
            yield
        finally:
            self.open.pop()

    def remember(self, edit: _Edit) -> None:
        del self._history[replaced_by(edit.requests[0], [each.requests[0] for each in self._history])]
        self._history.append(edit)


@dataclass(frozen=True)
class EnvPurpose:
    """The envs for training, or those for evaluation: how they are made, how many there are, and their edits."""

    factory: EnvFactory
    edits: EnvEdits
    default_size: int
    open_envs: Callable[[EnvFactory, int], AbstractContextManager[OpenEnvs]]

    @property
    def size(self) -> int:
        return self.edits.open[0].size if self.edits.open else self.factory.size or self.default_size

    def send(self, requests: Sequence[EnvRequest]) -> list[Any]:
        """``requests`` has one for all copies, or one for each. Gives each copy's result."""
        verb = requests[0].verb
        is_instance = bool(self.factory.copy_error)  # which keeps its edits by itself
        edit = _Edit(requests)
        size = self.size
        results: list[Any] = [None]
        with ExitStack() as stack:
            if not self.edits.open and (is_instance or verb != "set_attr"):
                # Between calls no copy is open. One new copy answers for all, if those would be alike.
                are_alike = len(self.factory.env_fns) == 1 and not self.edits.differ_by_copy
                envs = stack.enter_context(self.open_envs(self.factory, 1 if are_alike else size))
                stack.enter_context(self.edits.applied_to(envs))
            for envs in reversed(self.edits.open[:1] if is_instance else self.edits.open):
                results = envs.request(edit.for_envs(envs))
        if verb != "get_attr":
            self.edits.count += 1
            if not is_instance:
                self.edits.remember(_Edit(requests, any(result is not None for result in results)))
        return [results[index % len(results)] for index in range(size)]


class EnvControl:
    """``agent.envs``: ``get_attr``, ``set_attr`` and ``call`` on every copy of the env, as in Gymnasium's vector envs.

    Results list the training envs and then the evaluation envs. ``only='train'`` or ``only='eval'`` picks one group.
    Copies that are made later repeat every ``set_attr`` and ``call``. No checkpoint stores those.
    """

    def __init__(self, train: EnvPurpose, evaluation: EnvPurpose) -> None:
        self._train = train
        self._evaluation = evaluation

    def get_attr(self, name: str, *, only: Only = None) -> tuple[Any, ...]:
        """The attribute's value in each copy."""
        return self._send(EnvRequest("get_attr", name), only)

    def call(self, name: str, /, *args: Any, only: Only = None, **kwargs: Any) -> tuple[Any, ...]:
        """Call a method of each copy, and give the results."""
        return self._send(EnvRequest("call", name, args, kwargs), only)

    def set_attr(self, name: str, values: Any, *, only: Only = None) -> None:
        """A list or tuple has a value for each env. Anything else is the value for all."""
        if not isinstance(values, list | tuple):
            self._send(EnvRequest("set_attr", name, [values]), only)
            return
        purposes = self._purposes(only, edits=True)
        total = sum(purpose.size for purpose in purposes)
        if len(values) != total:
            raise UsageError(
                f"A list gives each env a value, so it needs {total}, and not {len(values)}. "
                f"To give every env this list, pass [values] * {total}."
            )
        requests = [EnvRequest("set_attr", name, [value]) for value in values]
        for purpose in purposes:
            size = purpose.size
            purpose.send(requests[:size])
            requests = requests[size:]

    def _send(self, request: EnvRequest, only: Only) -> tuple[Any, ...]:
        purposes = self._purposes(only, edits=request.verb != "get_attr")
        return tuple(result for purpose in purposes for result in purpose.send([request]))

    def _purposes(self, only: Only, *, edits: bool) -> list[EnvPurpose]:
        if only not in (None, "train", "eval"):
            raise UsageError(f"only must be 'train', 'eval' or None, not {only!r}.")
        if not self._train.factory.shares_instance_with(self._evaluation.factory):
            return {None: [self._train, self._evaluation], "train": [self._train], "eval": [self._evaluation]}[only]
        if only and edits:
            raise UsageError(f"One instance both trains and evaluates, so only={only!r} cannot hold. Pass eval_env=.")
        self._evaluation.edits.count += edits
        return [self._train]
