"""What Stable-Baselines3's callbacks expect."""

import numbers
from typing import Any

from ding_like.utils.errors import UsageTypeError


class FunctionCallback:
    """A function of ``(locals, globals)``, with the methods of a callback object."""

    def __init__(self, function: Any, model: Any) -> None:
        self._function, self._locals = function, {"self": model}

    def update_locals(self, seen: dict[str, Any]) -> None:
        self._locals |= seen

    def on_step(self) -> Any:
        return self._function(self._locals, {})


def callback_objects(callback: Any, model: Any) -> list[Any]:
    given = [] if callback is None else callback if isinstance(callback, list | tuple) else [callback]
    if odd := [each for each in given if not (hasattr(each, "on_step") or callable(each))]:
        raise UsageTypeError(f"A callback is a function or has on_step(), unlike {odd[0]!r}.")
    return [each if hasattr(each, "on_step") else FunctionCallback(each, model) for each in given]


class Logger:
    """Numbers that a callback records go to TensorBoard with the next row of metrics, or at ``dump``."""

    def __init__(self) -> None:
        self.name_to_value: dict[str, Any] = {}
        self.board: Any = None

    def record(self, key: str, value: Any, exclude: str | tuple[str, ...] | None = None) -> None:
        if "tensorboard" not in (exclude or ()):
            self.name_to_value[key] = value

    def dump(self, step: int = 0) -> None:
        recorded, self.name_to_value = self.name_to_value, {}
        if self.board:
            self.board.log({k: v for k, v in recorded.items() if isinstance(v, numbers.Real)} | {"env_step": step})
