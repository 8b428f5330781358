"""Target networks, with hard and Polyak updates."""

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
        self._copies: dict[Tensor, Tensor] = {}  # of each online parameter
        self._periodic: tuple[float, int] | None = None
        self.copy_model(model)

    @property
    def online(self) -> nn.Module:
        return self._online[0]

    def copy_model(self, model: nn.Module) -> None:
        """Take the layers that ``model`` now has. New weights start as copies, and the others keep their lag."""
        module = copy_module(model).requires_grad_(False).eval()
        copies: dict[Tensor, Tensor] = dict(zip(model.parameters(), module.parameters(), strict=True))
        followed = [parameter for optimizer in self._optimizers for parameter in optimizer.candidates]
        if not followed or not all(parameter in copies for parameter in followed):
            raise UsageError("A TargetNetwork needs the model, and then one or more Adam over that model's weights.")
        for parameter, earlier in self._copies.items():
            if parameter in copies and parameter.shape == earlier.shape:
                copies[parameter].copy_(earlier)
        self.module = module
        self._online = (model,)  # in a tuple, so that it is no submodule
        self._copies = copies
        stored = model.state_dict().keys()  # buffers outside the state dict are constants
        self._buffer_names = [name for name, _ in model.named_buffers() if name in stored]
        self._pair_weights()

    def _pair_weights(self) -> None:
        """Pairs of flat tensors, online and target, so that a step is one vector operation for each optimiser."""
        self._flat = [(optimizer.values, torch.empty_like(optimizer.values)) for optimizer in self._optimizers]
        self._frozen: list[tuple[Tensor, Tensor]] = []
        for optimizer, (_, target) in zip(self._optimizers, self._flat, strict=True):
            move_into(target, [self._copies[parameter] for parameter in optimizer.parameters])
            trained = set(optimizer.parameters)
            others = (each for each in optimizer.candidates if each not in trained and each.is_floating_point())
            self._frozen += [(parameter, self._copies[parameter]) for parameter in others]

    def follow_optimizers(self) -> None:
        """Adapt to optimisers that now train other weights."""
        if any(each.values is not online for each, (online, _) in zip(self._optimizers, self._flat, strict=True)):
            if all(parameter.shape == its_copy.shape for parameter, its_copy in self._copies.items()):
                self._pair_weights()
            else:
                self.copy_model(self.online)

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
        self.follow_optimizers()
        for online, target in (*self._flat, *((online.detach(), target) for online, target in self._frozen)):
            if tau == 1:
                target.copy_(online)
            else:
                target.lerp_(online, tau)
        # Buffers, such as batch statistics, are copied. They go by name, since a model may assign a new tensor to one.
        for name in self._buffer_names:
            self.module.get_buffer(name).copy_(self.online.get_buffer(name).detach())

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
