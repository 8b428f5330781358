"""Torch functions that tracing has to treat apart: those that read values unseen, and those that it would change."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from ding_like.utils.tensors import tensors_in

# Functions that read a tensor's memory themselves, and so show no ATen operation for that.
_READ_VALUES = {
    *("numpy", "tolist", "data_ptr", "__array__", "__dlpack__", "__repr__", "__reduce_ex__", "apply_", "map_"),
    *("__bool__", "__float__", "__int__", "__index__", "__complex__"),
    *("_pack_padded_sequence", "_pad_packed_sequence", "ctc_loss"),
}
_READ_LISTS = {"tensor", "as_tensor", "asarray", "new_tensor", "new", "__getitem__", "__setitem__"}

# Beyond these, an unrolled LSTM takes long to build, or is no faster than torch's own kernel.
_MOST_LSTM_CELLS = 128  # over all steps, layers and directions
_MOST_LSTM_MULTIPLY_ADDS = 2**28


def _reads_values_unseen(name: str, args: Any, kwargs: dict[str, Any]) -> bool:
    if name == "tensor_split":
        return len(tensors_in((args, kwargs))) > 1
    if name in ("lstm", "gru", "rnn_tanh", "rnn_relu"):
        return isinstance(args[1], Tensor) and args[1].dtype == torch.int64  # the sizes of a packed sequence
    if name in _READ_LISTS:
        arguments = [*args, *kwargs.values()]
        if name.endswith("item__") and isinstance(args[1], tuple):  # the tensors in x[i, j] are indices
            arguments = [*args[1], *args[2:]]
        return any(tensors_in(each) for each in arguments if isinstance(each, list | tuple))
    return name in _READ_VALUES


class FunctionWatcher(TorchFunctionMode):
    """Function mode that notes a graph break where a value is read unseen, and stands in for a few functions."""

    def __init__(self, note_break: Callable[[str], None]) -> None:
        super().__init__()
        self._note_break = note_break

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        name = getattr(function, "__name__", "")
        if _reads_values_unseen(name, args, kwargs):
            self._note_break(f"it reads the values of a tensor, in {name}()")
        elif name == "__set__" and function.__self__.__name__ == "data":
            self._note_break("it assigns to a tensor's .data")
        elif function is torch.nn.functional.one_hot:
            return _one_hot(*args, **kwargs)
        elif function is torch.lstm and not kwargs and _is_small_lstm(*args):
            return _unrolled_lstm(*args)
        elif name in ("max", "min", "median", "nanmedian") and len(args) == 1 and not kwargs and args[0].requires_grad:
            return _SelectedElement.apply(args[0], function)
        return function(*args, **kwargs)


def _one_hot(tensor: Tensor, num_classes: int = -1) -> Tensor:
    """Torch's own reads the smallest and largest index to check them. Scattering checks them too."""
    if num_classes < 1 or tensor.dtype != torch.int64:
        return torch.nn.functional.one_hot(tensor, num_classes)
    return tensor.new_zeros(*tensor.shape, num_classes).scatter_(-1, tensor.unsqueeze(-1), 1)


def _is_small_lstm(x: Tensor, _state: Any, weights: list[Tensor], *options: Any) -> bool:
    """Whether a call of ``torch.lstm`` gains from being compiled step by step. Its arguments are nn.LSTM's."""
    _has_biases, layers, _dropout, _train, bidirectional, batch_first = options
    cells = x.shape[1 if batch_first else 0] * layers * (1 + bidirectional)
    multiply_adds = x.shape[0] * x.shape[1] * sum(weight.numel() for weight in weights)
    return x.is_cpu and cells <= _MOST_LSTM_CELLS and multiply_adds <= _MOST_LSTM_MULTIPLY_ADDS


def _unrolled_lstm(*args: Any) -> Any:
    """Without oneDNN, torch computes an LSTM step by step, in operations that can be compiled."""
    was_enabled = torch.backends.mkldnn.enabled
    torch.backends.mkldnn.enabled = False  # type: ignore[assignment]
    try:
        return torch.lstm(*args)
    finally:
        torch.backends.mkldnn.enabled = was_enabled


class _SelectedElement(torch.autograd.Function):
    """The largest, smallest or middle element of a whole tensor, with the backward pass that eager torch has.

    While traced, torch multiplies the gradient by a mask, and so spreads a NaN in it to every element.
    """

    @staticmethod
    def forward(context: Any, x: Tensor, select: Callable[[Tensor], Tensor]) -> Tensor:
        value = select(x)
        context.save_for_backward(x, value)
        return value

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        x, value = context.saved_tensors
        is_selected = (x == value) | (x.isnan() & value.isnan())
        return torch.where(is_selected, gradient / is_selected.sum(), 0), None
