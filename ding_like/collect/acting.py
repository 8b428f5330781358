"""Acting during training, where the same batch size comes again and again, and so can be compiled."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial

import numpy as np
import torch
from torch import Generator, Tensor

from ding_like.learn.compilation import ACTIONS_BEFORE_COMPILING, Compilation, Function
from ding_like.policy.base.policy import Acted, Policy
from ding_like.policy.state import PolicyAct
from ding_like.utils.arrays import Array
from ding_like.utils.errors import UsageError

_ACTING_METHODS = {"decide", "greedy", "explore", "explore_with_extras", "logit", "gaussian"}


@torch.no_grad()
def _decide(policy: Policy, generator: Generator | None, obs: Tensor, state: Tensor | None = None) -> list[Tensor]:
    """``policy.decide``, with its results in one list, as the compiler needs them."""
    action, state, extras = policy.decide(obs, state, generator)
    names = policy.extra_names if generator else ()
    if set(extras) != set(names):
        raise UsageError(f"explore_with_extras gives {list(extras)}, but the policy's extra_names are {list(names)}.")
    return [action, *[extras[name] for name in names], *([] if state is None else [state])]


class CompiledAct(PolicyAct):
    """An ``Act`` for up to ``size`` observations, compiled when that pays. It gives arrays or tensors, as it gets."""

    def __init__(self, policy: Policy, compilation: Compilation, size: int, generator: Generator | None = None) -> None:
        super().__init__(policy, generator)
        observations = policy.preprocessor.observations
        # Networks read float32 anyway, and pixels are left as bytes.
        dtype = torch.uint8 if observations.dtype == np.uint8 else torch.float32
        self._inputs = [torch.zeros(size, *observations.shape, dtype=dtype, device=policy.device)]
        if policy.recurrence:
            self._inputs.append(torch.zeros(size, policy.recurrence.state_size, device=policy.device))
        self._input_arrays = [each.numpy() for each in self._inputs] if policy.device.type == "cpu" else None
        self._results: Sequence[Tensor] = ()
        self._result_arrays: list[np.ndarray] = []
        # Compiled code takes whole batches. Eager code then does too, or the two would draw other random numbers.
        self._pads = compilation.pays
        self._extras = list(enumerate(policy.extra_names if generator else (), 1))  # each with its place in the results
        decide = partial(_decide, policy, generator, *self._inputs)
        self._decide = compilation.of(decide, "exploration" if generator else "greedy acting", ACTIONS_BEFORE_COMPILING)

    def __call__(self, obs: Array, state: Array | None = None) -> Acted:
        return self._run(self._decide, obs, state)

    def _run(self, decide: Function, obs: Array, state: Array | None) -> Acted:
        if not self._pads:
            return super().__call__(obs, state)
        self.policy.update_schedules()
        rows = len(obs)
        is_array = type(obs) is np.ndarray
        inputs: list[Array] = self._input_arrays if is_array and self._input_arrays else self._inputs
        if inputs is self._inputs:
            inputs[0][:rows] = torch.as_tensor(obs)
        else:
            inputs[0][:rows] = obs  # the other rows keep older observations, whose actions are dropped
        if state is not None:
            inputs[1][:rows] = torch.as_tensor(state) if inputs is self._inputs else state
        results = decide()
        values: list[Array]
        if is_array:
            # Compiled code refills the same tensors at each call, so on a CPU their views are kept.
            if results is not self._results or not self._input_arrays:
                self._results = results
                self._result_arrays = [result.cpu().numpy() for result in results]
            values = [array[:rows].copy() for array in self._result_arrays]
        else:
            values = [result[:rows].to(obs.device, copy=True) for result in results]
        return Acted(values[0], None if state is None else values[-1], {name: values[at] for at, name in self._extras})


class ExploringAct(CompiledAct):
    """The behaviour policy: explores in ``size`` envs, each of which keeps its row and its exploration noise."""

    def __init__(self, policy: Policy, compilation: Compilation, size: int) -> None:
        policy.start_exploring(size)
        self._step = 0
        super().__init__(policy, compilation, size, policy.generator)

    def __call__(self, obs: Array, state: Array | None = None) -> Acted:
        self._step += 1
        return self._explore(self._decide, obs, state, self._step - 1)

    def _explore(self, decide: Function, obs: Array, state: Array | None, step: int) -> Acted:
        if noise := self.policy.exploration_noise:
            noise.start_step(step)
        acted = self._run(decide, obs, state)
        if not step and self.policy.action_kind == "continuous":
            self._check(acted.action, len(obs))
        return acted

    def _check(self, action: Array, rows: int) -> None:
        """Once, so that a wrong ``explore`` of the user's is not blamed on the replay buffer or the env."""
        policy = self.policy
        name = f"{type(policy).__name__}.explore"
        if action.shape != (rows, policy.action_size):
            raise UsageError(f"{name} must give shape [B, {policy.action_size}], and not {tuple(action.shape)}.")
        if policy.needs_bounded_actions and (abs(action) > 1).any():
            raise UsageError(f"{name} must give actions in [-1, 1], as the critic learns from them. Clamp them.")

    @property
    def can_act_apart(self) -> bool:
        """Whether an env's action is sure to depend on no other env, and on no call before. Ours and torch's are so."""
        overridden = {key for kind in type(self.policy).__mro__ if not _is_known(kind) for key in vars(kind)}
        has_known_layers = all(_is_known(type(module)) for module in self.policy.model.modules())
        return self._pads and has_known_layers and not overridden & _ACTING_METHODS

    @contextmanager
    def apart(self) -> Iterator[Callable[[Array, Array | None, int, slice], Acted]]:
        """A function that acts for some ``rows`` at step ``t`` of a rollout, whichever step the other rows are at.

        Each call acts for all rows, with the random numbers of step ``t`` and with the code that first took that step,
        eager or compiled. So a row's action is, to the last bit, what it would be if all envs stepped together.
        """
        generator = self.policy.generator
        noise_states = self.policy.exploration_noise.states if self.policy.exploration_noise else []
        random_states = [generator.get_state()]
        functions: list[Function] = []

        def act_at(obs: Array, state: Array | None, t: int, rows: slice) -> Acted:
            generator.set_state(random_states[t])
            is_first = t == len(functions)
            before = [tensor.clone() for tensor in noise_states]
            acted = self._explore(self._decide if is_first else functions[t], obs, state, self._step + t)
            if is_first:
                functions.append(self._decide.latest)
                random_states.append(generator.get_state())
            for tensor, kept in zip(noise_states, before, strict=True):
                kept[rows] = tensor[rows]
                tensor.copy_(kept)
            return acted

        yield act_at
        self._step += len(functions)


def _is_known(kind: type) -> bool:
    return kind.__module__.partition(".")[0] in ("ding_like", "torch", "typing", "builtins")
