"""Target networks, with hard and Polyak updates."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn

from ding_like.learn.optimizer import Adam, move_into
from ding_like.utils.errors import UsageError
from ding_like.utils.tensors import copy_module


class TargetNetwork(nn.Module):
    """A target network: a frozen copy of ``model``, which is called as ``model`` is.

    ``update`` moves the weights of ``optimizers``, frozen ones too. The copy's other weights stay as they are.
    """

    def __init__(self, model: nn.Module, *optimizers: Adam) -> None:
        super().__init__()
        self._optimizers = optimizers
        self._periodic: tuple[float, int] | None = None
        self.module = copy_module(model).requires_grad_(False).eval()
        self._online = (model,)  # in a tuple, so that it is no submodule
        self.copies: dict[Tensor, Tensor] = dict(zip(model.parameters(), self.module.parameters(), strict=True))
        followed = [parameter for optimizer in optimizers for parameter in optimizer.candidates]
        if not followed or not all(parameter in self.copies for parameter in followed):
            raise UsageError("A TargetNetwork needs the model, and then one or more Adam over that model's weights.")
        stored = model.state_dict().keys()  # buffers outside the state dict are constants
        self._buffer_names = [name for name, _ in model.named_buffers() if name in stored]
        self._pair_weights()

    def take_over(self, earlier: "TargetNetwork", predecessors: Mapping[Tensor, Tensor]) -> None:
        """Keep the lag that ``earlier`` had for the ``predecessors`` of the weights. New weights start as copies."""
        for parameter, its_copy in self.copies.items():
            lagging = earlier.copies.get(predecessors.get(parameter, parameter), parameter)
            its_copy.copy_((lagging if lagging.shape == parameter.shape else parameter).detach())

    def _pair_weights(self) -> None:
        """Pairs of flat tensors, online and target, so that a step is one vector operation for each optimiser."""
        self._flat = [(optimizer.values, torch.empty_like(optimizer.values)) for optimizer in self._optimizers]
        self._frozen: list[tuple[Tensor, Tensor]] = []
        for optimizer, (_, target) in zip(self._optimizers, self._flat, strict=True):
            move_into(target, [self.copies[parameter] for parameter in optimizer.parameters])
            trained = set(optimizer.parameters)
            others = (each for each in optimizer.candidates if each not in trained and each.is_floating_point())
            self._frozen += [(parameter, self.copies[parameter]) for parameter in others]

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        return self.module(*arguments, **options)

    def update(self, tau: float, every: int = 1) -> None:
        """The Polyak step ``target += tau * (online - target)``. A ``tau`` of 1 is a hard copy.

        With ``every`` above 1, the learner takes the step after each gradient step whose number is a multiple of
        that. So it stays out of the compiled update, which would have to pay for it every time.
        """
        if every > 1:
            self._periodic = tau, every
            return
        if any(each.values is not online for each, (online, _) in zip(self._optimizers, self._flat, strict=True)):
            self._pair_weights()  # the optimisers now train other weights
        for online, target in (*self._flat, *((online.detach(), target) for online, target in self._frozen)):
            if tau == 1:
                target.copy_(online)
            else:
                target.lerp_(online, tau)
        # Buffers, such as batch statistics, are copied. They go by name, since a model may assign a new tensor to one.
        for name in self._buffer_names:
            self.module.get_buffer(name).copy_(self._online[0].get_buffer(name).detach())

    def after_gradient_step(self, train_iter: int) -> None:
        if self._periodic and train_iter % self._periodic[1] == 0:
            self.update(self._periodic[0])

    def state_dict(self, *arguments: Any, **options: Any) -> Any:
        """Under the model's own weight names."""
        return self.module.state_dict(*arguments, **options)

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *arguments: Any) -> None:
        """A parent module, such as a ``ModuleList``, calls this in place of ``load_state_dict``."""
        weights = {key: state_dict.pop(key) for key in list(state_dict) if key.startswith(prefix)}
        state_dict.update({f"{prefix}module.{key.removeprefix(prefix)}": value for key, value in weights.items()})
        super()._load_from_state_dict(state_dict, prefix, *arguments)

    def load_state_dict(self, *arguments: Any, **options: Any) -> Any:
        return self.module.load_state_dict(*arguments, **options)
