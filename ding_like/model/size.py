"""Refusal of networks that cannot fit in memory, before their weights are initialised."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from torch import Tensor, nn
from torch.nn.modules.module import register_module_parameter_registration_hook

from ding_like.utils.errors import UsageError
from ding_like.utils.memory import check_fits

COPIES_IN_TRAINING = 4  # of each weight: itself, its gradient and Adam's two moments
_ALLOCATION_FAILURES = ("can't allocate memory", "not enough memory", "overflow")  # in torch's messages


@contextmanager
def within_memory(fix: str) -> Iterator[None]:
    """Refuse the layers that this block makes as soon as training them could not fit. ``fix`` ends the message.

    A layer registers its weight before it fills it, and until then the weight takes no memory.
    """
    thread = threading.get_ident()
    weights: dict[int, Tensor] = {}  # by id, as layers may share one
    total = 0

    def count(_module: nn.Module, _name: str, weight: Tensor) -> None:
        nonlocal total
        if threading.get_ident() == thread and id(weight) not in weights and not nn.parameter.is_lazy(weight):
            weights[id(weight)] = weight
            total += weight.nbytes
            check_fits("Training the model", COPIES_IN_TRAINING * total, fix)

    try:
        with register_module_parameter_registration_hook(count):
            yield
    except (RuntimeError, TypeError) as error:
        if any(text in str(error).lower() for text in _ALLOCATION_FAILURES):
            raise UsageError(f"A layer of the model is too large for the memory. {fix}") from error
        raise


def activation_bytes(model: nn.Module) -> int:
    """A lower bound of what one row of a batch takes on its way through a model: the widest layer, in and out."""
    widths = [layer.in_features + layer.out_features for layer in model.modules() if isinstance(layer, nn.Linear)]
    return 4 * max(widths, default=0)
