"""Adam on flat buffers: a few vector operations, however many layers there are."""

from collections.abc import Iterable, Mapping
from itertools import zip_longest
from typing import Any

import torch
from torch import Tensor

from ding_like.utils.errors import RunError, UsageError


def unused_by(outputs: Iterable[Tensor], parameters: Iterable[Tensor]) -> list[Tensor]:
    """The trainable parameters on which no output depends. A user's model need not say which part is which."""
    trainable = [parameter for parameter in parameters if parameter.requires_grad]
    total = torch.stack([output.sum() for output in outputs]).sum()
    gradients = torch.autograd.grad(total, trainable, allow_unused=True) if trainable and total.requires_grad else ()
    return [parameter for parameter, gradient in zip_longest(trainable, gradients) if gradient is None]


class FlatParameters:
    """A flat parameter buffer: many parameters as views of one tensor, ``values``."""

    def __init__(self, parameters: Iterable[Tensor]) -> None:
        self.parameters = list(parameters)
        if not self.parameters:
            raise UsageError("The model has no parameters to train.")
        self.values = torch.cat([parameter.detach().reshape(-1) for parameter in self.parameters])
        self.tie()

    def tie(self) -> None:
        """Make each parameter a view of ``values`` that keeps its current weights.

        Call it again after something else, such as another agent or ``.to()``, has moved the parameters.
        """
        parts = self.values.split([parameter.numel() for parameter in self.parameters])
        for parameter, part in zip(self.parameters, parts, strict=True):
            parameter.data = part.view_as(parameter).copy_(parameter.detach())

    def check_tied(self) -> None:
        """Raise if a parameter is no longer a view of ``values``."""
        flat_storage = self.values.untyped_storage().data_ptr()
        if any(parameter.untyped_storage().data_ptr() != flat_storage for parameter in self.parameters):
            raise RunError(
                "The model replaced a weight's data during training, so that weight has stopped learning. "
                "Change weights in place, as in weight.data.clamp_(...)."
            )


class Adam(FlatParameters):
    """``torch.optim.AdamW`` with clipping. Its step count and learning rate are tensors, so a step can be compiled."""

    def __init__(
        self,
        parameters: Iterable[Tensor],
        lr: float,
        *,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        debias: bool = True,
        weight_decay: float = 0.0,
        clip_norm: float | None = None,
        clip_value: float | None = None,
        own_lr: Mapping[Tensor, float] | None = None,
    ) -> None:
        """Parameters in ``own_lr`` start from that rate, and follow ``lr``'s schedule."""
        super().__init__(parameter for parameter in parameters if parameter.requires_grad)
        self.betas = betas
        self.weight_decay = weight_decay
        self._eps = self.values.new_tensor(eps)  # adding a Python number costs twice as much
        self.clip_norm = clip_norm
        self.clip_value = clip_value
        self.base_lr = self.values.new_tensor(lr)
        if own_lr:
            self.base_lr = torch.cat([p.new_full([p.numel()], own_lr.get(p, lr)) for p in self.parameters])
        self.lr = self.base_lr.clone()
        self.mean = torch.zeros_like(self.values)  # the running means of the gradient and of its square
        self.square = torch.zeros_like(self.values)
        self.debias = self.values.new_full([2], 0.0 if debias else 1.0)  # 1 - beta ** steps
        self._mean_debias, self._square_debias = self.debias.unbind()
        self._ones = torch.ones_like(self.debias)
        self._one_minus_betas = self.values.new_tensor([1 - beta for beta in betas])

    def minimize(self, loss: Tensor) -> None:
        """Backpropagate ``loss`` and take one step. No gradient is computed for parameters of other optimisers."""
        minimize_jointly(loss, self)

    def step(self, gradient: Tensor) -> None:
        """Take one step with a flat gradient, which is overwritten."""
        self.debias.lerp_(self._ones, self._one_minus_betas)
        step_size = self.lr / self._mean_debias
        if self.clip_norm is not None:
            gradient *= (self.clip_norm / (torch.linalg.vector_norm(gradient) + 1e-6)).clamp_(max=1)
        if self.clip_value is not None:
            gradient.clamp_(-self.clip_value, self.clip_value)
        if self.weight_decay:
            self.values *= 1 - self.lr * self.weight_decay
        self.mean.lerp_(gradient, 1 - self.betas[0])
        self.square.lerp_(gradient.mul_(gradient), 1 - self.betas[1])
        denominator = torch.div(self.square, self._square_debias).sqrt_().add_(self._eps)
        self.values.addcmul_(torch.div(self.mean, denominator), step_size, value=-1)

    def state_dict(self) -> dict[str, Tensor]:
        return {"mean": self.mean, "square": self.square, "debias": self.debias}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for name, tensor in self.state_dict().items():
            tensor.copy_(state[name])


def minimize_jointly(loss: Tensor, *optimizers: Adam) -> None:
    """Backpropagate ``loss`` once, and take a step with each optimiser."""
    parameters = [parameter for optimizer in optimizers for parameter in optimizer.parameters]
    parts = iter(torch.autograd.grad(loss, parameters, allow_unused=True, materialize_grads=True))
    for optimizer in optimizers:
        optimizer.step(torch.cat([next(parts).flatten() for _ in optimizer.parameters]))


def accumulate_gradients(losses: Iterable[Tensor], parameters: list[Tensor]) -> Tensor:
    """A loss with the value and the gradient of the sum of ``losses``.

    Each is differentiated, and its activations are freed, before the next is computed.
    """
    value: Any = 0
    gradient: Any = 0
    for loss in losses:
        parts = torch.autograd.grad(loss, parameters, allow_unused=True, materialize_grads=True)
        value = value + loss.detach()
        gradient = gradient + torch.cat([part.flatten() for part in parts])
    flat = torch.cat([parameter.flatten() for parameter in parameters])
    # The second term is zero, and its gradient with respect to the parameters is `gradient`.
    return value + ((flat - flat.detach()) * gradient).sum()
