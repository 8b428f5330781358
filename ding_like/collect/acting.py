"""Acting during training, where the same batch size comes again and again, and so can be compiled."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property, partial
from typing import Any

import numpy as np
import torch
from torch import Generator, Tensor, nn

from ding_like.learn.compilation import ACTIONS_BEFORE_COMPILING, Compilation, Function
from ding_like.policy.base.policy import Acted, Policy
from ding_like.policy.state import AgentState, PolicyAct
from ding_like.utils.arrays import Array, like
from ding_like.utils.errors import UsageError

_SINGLE_ACTIONS_BEFORE_COMPILING = 500  # which a short trial does not reach
_ACTIONS_OF_A_SHORT_VERB = 2500  # which take about as long as compiling from the cache
_ACTING_METHODS = {"decide", "greedy", "explore", "explore_with_extras", "logit", "gaussian"}
# Torch's layers in our networks. Others may mix a batch's rows, as BatchNorm can.
_ROW_WISE = {nn.Sequential, nn.ModuleList, nn.ModuleDict, nn.Flatten, nn.Linear, nn.Conv2d, nn.LayerNorm}
_ROW_WISE |= {nn.MaxPool2d, nn.AvgPool2d, nn.ReLU, nn.LeakyReLU, nn.ELU, nn.SiLU, nn.Tanh}


@torch.no_grad()
def _decide(policy: Policy, generator: Generator | None, obs: Tensor, state: Tensor | None = None) -> list[Tensor]:
    """``policy.decide``, with its results in one list, as the compiler needs them."""
    action, state, extras = policy.decide(obs, state, generator)
    names = policy.extra_names if generator else ()
    if set(extras) != set(names):
        raise UsageError(f"explore_with_extras gives {list(extras)}, but the policy's extra_names are {list(names)}.")
    return [action, *[extras[name] for name in names], *([] if state is None else [state])]


class CompiledAct(PolicyAct):
    """An ``Act`` for up to ``size`` observations, compiled when that pays.

    It gives arrays or tensors, as it gets them. The next call may fill the same ones again.
    """

    def __init__(
        self,
        policy: Policy,
        compilation: Compilation,
        size: int,
        generator: Generator | None = None,
        eager_calls: int = ACTIONS_BEFORE_COMPILING,
    ) -> None:
        super().__init__(policy, generator)
        observations = policy.preprocessor.observations
        # Networks read float32 anyway, and pixels are left as bytes.
        dtype = torch.uint8 if observations.dtype == np.uint8 else torch.float32
        self._inputs = [torch.zeros(size, *observations.shape, dtype=dtype, device=policy.device)]
        if policy.recurrence:
            self._inputs.append(torch.zeros(size, policy.recurrence.state_size, device=policy.device))
        self._input_arrays = [each.numpy() for each in self._inputs] if policy.device.type == "cpu" else None
        self._latest: tuple[Sequence[Tensor], int, Acted] | None = None  # results, and views of so many of their rows
        # Compiled code takes whole batches. Eager code then does too, or the two would draw other random numbers.
        self._pads = compilation.pays
        self._extra_names = policy.extra_names if generator else ()
        decide = partial(_decide, policy, generator, *self._inputs)
        self._decide = compilation.of(decide, "exploration" if generator else "greedy acting", eager_calls)

    def __call__(self, obs: Array, state: Array | None = None, decide: Function | None = None) -> Acted:
        if not self._pads:
            return super().__call__(obs, state)
        self.policy.update_schedules()
        rows = len(obs)  # the other rows keep older observations, whose actions are dropped
        arrays = self._input_arrays if type(obs) is np.ndarray else None
        if arrays:
            arrays[0][:rows] = obs
            if state is not None:
                arrays[1][:rows] = state
        else:
            for tensor, given in zip(self._inputs, (obs, state), strict=False):
                tensor[:rows] = torch.as_tensor(given)
        results = (decide or self._decide)()
        latest = self._latest
        if arrays and latest and latest[0] is results and latest[1] == rows:  # compiled code refills its results
            return latest[2]
        action, *rest = [like(obs, result[:rows]) for result in results]
        acted = Acted(action, None if state is None else rest.pop(), dict(zip(self._extra_names, rest, strict=True)))
        self._latest = (results, rows, acted) if arrays else None
        return acted


def act_for_verb(state: AgentState, deterministic: bool, seed: int, size: int) -> CompiledAct:
    """``state.as_act`` for ``size`` envs, which is compiled if the episodes go on for long enough to gain."""
    compilation = Compilation(state.policy, in_training=False)
    return CompiledAct(
        state.policy, compilation, size, state.as_act(deterministic, seed).generator, _ACTIONS_OF_A_SHORT_VERB
    )


class UsersAct(PolicyAct):
    """The ``Act`` of ``agent.act``, which is compiled once single observations keep coming.

    The user's program runs between any two calls, so each tests all the guards, and gives arrays of its own.
    """

    def __init__(self, policy: Policy, generator: Generator | None) -> None:
        super().__init__(policy, generator)
        self._calls = 0
        self._in_use = threading.Lock()  # compiled code has one set of inputs, so other threads act eagerly

    def __reduce__(self) -> tuple[Any, ...]:
        return UsersAct, (self.policy, self.generator)  # compiled code is bound to this process's memory

    def __call__(self, obs: Array, state: Array | None = None) -> Acted:
        self._calls += len(obs) == 1 and self.policy.device.type == "cpu"
        if len(obs) > 1 or self._calls <= _SINGLE_ACTIONS_BEFORE_COMPILING or not self._in_use.acquire(blocking=False):
            return super().__call__(obs, state)
        try:
            compilation, act = self._compiled
            compilation.recheck()
            action, state, _ = act(obs, state)
            return Acted(action.copy(), None if state is None else state.copy(), {})
        finally:
            self._in_use.release()

    @cached_property
    def _compiled(self) -> tuple[Compilation, CompiledAct]:
        compilation = Compilation(self.policy, in_training=False)
        return compilation, CompiledAct(self.policy, compilation, 1, self.generator, eager_calls=0)


class ExploringAct(CompiledAct):
    """The behaviour policy: explores in ``size`` envs, each of which keeps its row and its exploration noise."""

    def __init__(self, policy: Policy, compilation: Compilation, size: int) -> None:
        policy.start_exploring(size)
        self._step = 0
        super().__init__(policy, compilation, size, policy.generator)

    def __call__(self, obs: Array, state: Array | None = None, decide: Function | None = None) -> Acted:
        if noise := self.policy.exploration_noise:
            noise.start_step(self._step)
        acted = CompiledAct.__call__(self, obs, state, decide)
        if not self._step and self.policy.action_kind == "continuous":
            self._check(acted.action, len(obs))
        self._step += 1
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
        """Whether an env's action is sure to depend on no other env, and on no call before."""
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
        first_step = self._step

        def act_at(obs: Array, state: Array | None, t: int, rows: slice) -> Acted:
            generator.set_state(random_states[t])
            is_first = t == len(functions)
            before = [tensor.clone() for tensor in noise_states]
            self._step = first_step + t
            acted = self(obs, state, None if is_first else functions[t])
            if is_first:
                functions.append(self._decide.latest)
                random_states.append(generator.get_state())
            for tensor, kept in zip(noise_states, before, strict=True):
                kept[rows] = tensor[rows]
                tensor.copy_(kept)
            return acted

        yield act_at


def _is_known(kind: type) -> bool:
    return kind.__module__.partition(".")[0] in ("ding_like", "typing", "builtins") or kind in _ROW_WISE
