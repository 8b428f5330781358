"""Acting during training, where the same batch size comes again and again, and so can be compiled."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial

import numpy as np
import torch
from torch import Generator, Tensor

from ding_like.learn.compilation import ACTIONS_BEFORE_COMPILING, Compilation, Function
from ding_like.policy.base.policy import Policy
from ding_like.utils.arrays import Array
from ding_like.utils.errors import UsageError


@torch.no_grad()
def _act_on(policy: Policy, generator: Generator | None, obs: Tensor, state: Tensor | None = None) -> list[Tensor]:
    return policy.act_with_extras(obs, generator) if state is None else policy.act_with_state(obs, state, generator)


class CompiledAct:
    """``policy.act`` for up to ``size`` observations, compiled when that pays. Without a generator it is greedy.

    It gives an array for an array, and a tensor for a tensor. ``extras`` holds the rest of the latest call's results.
    A recurrent policy also takes a state, and leaves the next one in ``next_state``.
    """

    def __init__(self, policy: Policy, compilation: Compilation, size: int, generator: Generator | None = None) -> None:
        self.generator = generator
        self.extras: dict[str, Array] = {}
        self.next_state: Array = None
        self._results: Sequence[Tensor] = ()
        self._arrays: list[np.ndarray] = []
        self._policy = policy
        observations = policy.preprocessor.observations
        # Networks read float32 anyway, and pixels are left as bytes.
        dtype = torch.uint8 if observations.dtype == np.uint8 else torch.float32
        obs = torch.zeros(size, *observations.shape, dtype=dtype, device=policy.device)
        self._inputs = [obs]
        if policy.recurrence:
            self._inputs.append(torch.zeros(size, policy.recurrence.state_size, device=policy.device))
        self._input_arrays = [each.numpy() for each in self._inputs] if obs.is_cpu else None
        # Compiled code takes whole batches. Eager code then does too, or the two would draw other random numbers.
        self._pads = compilation.pays
        self._extra_names = policy.extra_names if generator else ()

        act = partial(_act_on, policy, generator, *self._inputs)
        self._act = compilation.of(act, "exploration" if generator else "greedy acting", ACTIONS_BEFORE_COMPILING)

    def __call__(self, obs: Array, state: Array = None) -> Array:
        return self._run(self._act, obs, state)

    def _run(self, act: Function, obs: Array, state: Array) -> Array:
        policy = self._policy
        if state is None and getattr(policy.act, "__func__", None) is not Policy.act:  # the user's own must run
            return policy.act(obs, self.generator)
        policy.update_schedules()
        rows = len(obs)
        is_array = type(obs) is np.ndarray
        results: Sequence[Tensor]
        if not self._pads:
            inputs = [torch.as_tensor(each, device=policy.device) for each in (obs, state) if each is not None]
            results = _act_on(policy, self.generator, *inputs)
        elif is_array and self._input_arrays:
            self._input_arrays[0][:rows] = obs  # the other rows keep older observations, whose actions are dropped
            if state is not None:
                self._input_arrays[1][:rows] = state
            results = act()
        else:
            for tensor, given in zip(self._inputs, (obs, state), strict=False):
                tensor[:rows] = torch.as_tensor(given)
            results = act()
        action: Array
        extras: list[Array]
        if is_array:
            action, *extras = [array[:rows].copy() for array in self._as_arrays(results)]
        else:
            action, *extras = [result[:rows].to(obs.device, copy=True) for result in results]
        if state is not None:
            self.next_state = extras.pop()
        if extras:
            self.extras = dict(zip(self._extra_names, extras, strict=True))
        return action

    def _as_arrays(self, results: Sequence[Tensor]) -> list[np.ndarray]:
        """Compiled code refills the same tensors at each call, so on a CPU their views are kept."""
        if results is not self._results or not self._input_arrays:
            self._results = results
            self._arrays = [result.cpu().numpy() for result in results]
        return self._arrays


class ExploringAct(CompiledAct):
    """The behaviour policy: explores in ``size`` envs, each of which keeps its row and its exploration noise."""

    def __init__(self, policy: Policy, compilation: Compilation, size: int) -> None:
        policy.start_exploring(size)
        self._is_checked = False
        self._step = 0
        super().__init__(policy, compilation, size, policy.generator)

    def start_rollout(self) -> None:
        if self._policy.exploration_noise:
            self._policy.exploration_noise.start_rollout()

    def __call__(self, obs: Array, state: Array = None) -> Array:
        self._step += 1
        return self._explore(self._act, obs, state, self._step - 1)

    def _explore(self, act: Function, obs: Array, state: Array, step: int) -> Array:
        if self._policy.exploration_noise:
            self._policy.exploration_noise.start_step(step)
        action = self._run(act, obs, state)
        if not self._is_checked:
            self._check(obs, action)
        return action

    @property
    def can_act_apart(self) -> bool:
        """Whether an env's action is sure to depend on no other env, and on no call before. Ours and torch's are so."""
        policy = self._policy
        own_keys = {key for kind in type(policy).__mro__ if not _is_known(kind) for key in vars(kind)}
        acts_as_ours = not own_keys & {
            "act",
            "act_on_tensor",
            "act_with_state",
            "greedy",
            "explore",
            "logit",
            "gaussian",
        }
        return self._pads and acts_as_ours and all(_is_known(type(module)) for module in policy.model.modules())

    @contextmanager
    def apart(self) -> Iterator[Callable[[Array, Array, int, slice], Array]]:
        """A function that acts for some ``rows`` at step ``t`` of a rollout, whichever step the other rows are at.

        Each call acts for all rows, with the random numbers of step ``t`` and with the code that first took that step,
        eager or compiled. So a row's action is, to the last bit, what it would be if all envs stepped together.
        """
        generator = self._policy.generator
        noise = self._policy.exploration_noise
        random_states = [generator.get_state()]
        functions: list[Function] = []

        def act_at(obs: Array, state: Array, t: int, rows: slice) -> Array:
            generator.set_state(random_states[t])
            is_first = t == len(functions)
            before = [tensor.clone() for tensor in noise.states] if noise else []
            action = self._explore(self._act if is_first else functions[t], obs, state, self._step + t)
            if is_first:
                functions.append(self._act.latest)
                random_states.append(generator.get_state())
            for tensor, kept in zip(noise.states if noise else (), before, strict=True):
                kept[rows] = tensor[rows]
                tensor.copy_(kept)
            return action

        yield act_at
        self._step += len(functions)

    def _check(self, obs: Array, action: Array) -> None:
        """Once, so that a wrong ``explore`` of the user's is not blamed on the replay buffer or the env."""
        self._is_checked = True
        policy = self._policy
        name = f"{type(policy).__name__}.explore"
        if policy.action_kind == "continuous" and action.shape != (len(obs), policy.action_size):
            raise UsageError(f"{name} must give shape [B, {policy.action_size}], and not {tuple(action.shape)}.")
        if policy.action_kind == "continuous" and policy.needs_bounded_actions and (abs(action) > 1).any():
            raise UsageError(f"{name} must give actions in [-1, 1], as the critic learns from them. Clamp them.")


def _is_known(kind: type) -> bool:
    return kind.__module__.partition(".")[0] in ("ding_like", "torch", "typing", "builtins")
