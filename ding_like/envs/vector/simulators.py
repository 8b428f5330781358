"""Adapter to ``VectorEnv`` for simulators that step a batch and are none: Isaac Lab's, ManiSkill's and PufferLib's."""

from collections.abc import Mapping
from typing import Any

import gymnasium as gym
from gymnasium.vector import AutoresetMode, VectorEnv

from ding_like.envs.base_env import close_env
from ding_like.envs.layers import layers
from ding_like.envs.spaces.serialization import as_gymnasium_space
from ding_like.utils.arrays import namespace
from ding_like.utils.errors import UsageError


def _attribute(env: Any, *names: str) -> Any:
    """The first of these that the env or a wrapper has, or None."""
    return next((getattr(layer, name) for name in names for layer in layers(env) if hasattr(layer, name)), None)


def adapted(env: Any) -> Any:
    """A batch of envs as a ``VectorEnv``, and anything else as it is."""
    size, space = _attribute(env, "num_envs", "num_agents"), _attribute(env, "single_observation_space")
    if isinstance(env, VectorEnv) or size is None or space is None or hasattr(env, "step_wait"):  # the old Gym's
        return env
    is_unbatched = size == 1 and any(getattr(layer, "observation_space", None) == space for layer in layers(env))
    return env if is_unbatched else FromSimulator(env, size, space)


def _autoreset_mode(env: Any, size: int) -> Any:
    """What the simulator declares, or what its interface prescribes. None if neither tells."""
    if any(base.__module__.startswith("mani_skill.") for base in type(layers(env)[-1]).__mro__):
        return AutoresetMode.DISABLED  # whatever its class's metadata says, into which ManiSkillVectorEnv writes
    if declared := (_attribute(env, "metadata") or {}).get("autoreset_mode"):
        return declared
    # PufferLib counts a batch in agents. Its native envs reset themselves, and it resets the others later.
    if _attribute(env, "num_agents") == size:
        return AutoresetMode.NEXT_STEP if _attribute(env, "emulated") else AutoresetMode.SAME_STEP
    if _attribute(env, "is_vector_env"):  # Isaac Lab's mark
        return AutoresetMode.SAME_STEP
    return None if _attribute(env, "elapsed_steps") is None else AutoresetMode.DISABLED  # as in ManiSkill


class FromSimulator(VectorEnv):
    """A ``VectorEnv`` around an object with ``single_observation_space``, ``single_action_space`` and a size."""

    def __init__(self, env: Any, size: int, space: Any) -> None:
        is_async = _attribute(env, "agents_per_batch") not in (None, _attribute(env, "num_agents"))
        if is_async or hasattr(_attribute(env, "driver_env"), "possible_agents"):
            raise UsageError(
                f"{type(env).__name__} steps only some of its agents at a time, unlike a VectorEnv. Give it "
                "batch_size=num_envs, and envs that are not PettingZoo's."
            )
        is_isaac_labs = _attribute(env, "is_vector_env")
        if is_isaac_labs and set(getattr(space, "spaces", ())) >= {"policy", "critic"}:  # no robot senses the latter
            space = gym.spaces.Dict({key: part for key, part in space.items() if key != "critic"})
        self.inner = env
        self.num_envs = int(size)
        self.single_observation_space = as_gymnasium_space(space)
        self.single_action_space = as_gymnasium_space(_attribute(env, "single_action_space"))
        self.spec = getattr(env, "spec", None)
        self.metadata = {**(_attribute(env, "metadata") or {}), "autoreset_mode": _autoreset_mode(env, size)}
        if masks := _attribute(env, "action_masks"):
            self.action_masks = masks

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        if options:  # `env_idx` is ManiSkill's way to say which envs
            ended, counts = options["reset_mask"], _attribute(self.inner, "elapsed_steps")
            if counts is not None and not counts[ended].all():
                raise UsageError("The simulator resets its own envs. Set metadata['autoreset_mode'] = 'SameStep'.")
            return self.inner.reset(options={**options, "env_idx": namespace(ended).argwhere(ended)[:, 0]})
        if hasattr(self.inner, "batch_mask"):  # PufferLib's workers hang in a later reset, unless a step is under way
            self.inner.send(self.inner.action_space.sample())
        obs, info = self.inner.reset(**{} if seed is None else {"seed": seed})
        return obs, info if isinstance(info, Mapping) else {}

    def step(self, actions: Any) -> Any:
        *result, info = self.inner.step(actions)
        return *result, info if isinstance(info, Mapping) else {}  # PufferLib's list is a log, and of no one env

    def render(self) -> Any:
        return self.inner.render() if hasattr(self.inner, "render") else None

    def close(self) -> None:  # type: ignore[override]
        close_env(self.inner)
