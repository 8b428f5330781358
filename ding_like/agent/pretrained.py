"""An offline agent's checkpoint as the start of an online agent. ``FineTunedModel`` is what that agent then has."""

import json
from dataclasses import replace
from typing import Any

import numpy as np
from gymnasium import spaces

from ding_like.checkpoint.checkpoint import Checkpoint
from ding_like.checkpoint.tensor_files import check_stored_finite
from ding_like.config.common import Config, FineTuningConfig
from ding_like.config.offline import discrete_cql_arguments
from ding_like.config.tree import ConfigError, Tree, at, flatten, nest
from ding_like.envs.spaces.actions import Actions, BoxLeaf, bounds_of
from ding_like.envs.spaces.env_spaces import EnvSpaces
from ding_like.envs.spaces.fit import check_weights
from ding_like.policy.state import AgentState
from ding_like.utils.errors import UsageError
from ding_like.utils.log import log

_INPUT_KEYS = ("env.norm_obs.use_norm", "env.image_input", "env.image_side", "env.flatten_obs", "env.frame_stack")


def is_offline(checkpoint: Checkpoint) -> bool:
    return checkpoint.is_ours and checkpoint.meta.dataset is not None


def refuse_fine_tuning_keys(config: Config) -> None:
    """For an agent that has no checkpoint."""
    if vars(config.policy).get("fine_tuning", FineTuningConfig()).model_dump(exclude_defaults=True):
        raise ConfigError("cfg.policy.fine_tuning needs an offline agent's checkpoint as policy_state_dict.")


class Pretrained:
    """The checkpoint of an offline agent, for an online one with the cfg ``schema``."""

    def __init__(self, checkpoint: Checkpoint, schema: type[Config], user_cfg: Tree, *, has_model: bool) -> None:
        self.checkpoint = checkpoint
        name = f"{checkpoint.name} is a checkpoint of {checkpoint.algorithm}"
        if "policy.fine_tuning" not in schema.paths():
            raise UsageError(f"{name}. SAC, TD3, DDPG, DQN, PPOF and A2C can fine-tune it, but not {schema.algorithm}.")
        own_parts = {"model": (checkpoint.meta.own_model, has_model)}
        if not has_model:
            key = "policy.model.encoder"
            own_parts[f"cfg.{key}"] = key in checkpoint.object_keys, at(user_cfg, key) is not None
        for argument, (was_passed, is_passed) in own_parts.items():
            if was_passed and not is_passed:
                raise UsageError(f"{name}, which was trained with your own {argument}. Pass one like it.")
            if is_passed and not was_passed:
                raise UsageError(f"{name}, which was trained without your own {argument}. Leave that out.")
        if at(user_cfg, "policy.model.memory"):
            raise ConfigError(f"{name}, which has no memory. Leave cfg.policy.model.memory out.")
        stored = flatten(checkpoint.cfg)
        self.input_cfg = nest({key: stored[key] for key in _INPUT_KEYS})
        for key, value in flatten(self.input_cfg).items():
            if at(user_cfg, key) not in (None, value):
                raise ConfigError(f"{name}, which needs cfg key {key!r} = {value!r}. Leave the key out.")

    def actor(self, env_spaces: EnvSpaces, config: Config) -> str:
        """The value of ``cfg.policy.fine_tuning.actor``, if the spaces fit."""
        theirs = self.checkpoint.env_spaces
        is_continuous = theirs.actions.kind == env_spaces.actions.kind == "continuous"
        alike = theirs
        if is_continuous and theirs.actions.model_shape == env_spaces.actions.model_shape:
            alike = replace(alike, action_space=_with_bounds(theirs.action_space, env_spaces.action_space))
        if theirs.column_names:  # a table states no bounds
            alike = replace(
                alike, observation_space=_with_bounds(theirs.observation_space, env_spaces.observation_space)
            )
        try:
            check_weights(env_spaces, alike, self.checkpoint.name, config.env)
        except UsageError as error:
            if not theirs.column_names:
                raise
            cure = (
                "Its spaces were guessed from a table. To give it the env's, learn from load_dataset(table, env=...)."
            )
            raise UsageError(f"{error} {cure}") from None
        description = self._network()
        if "log" in (config.env.act_scale, self.checkpoint.cfg["env"]["act_scale"]):
            raise ConfigError("Fine-tuning needs actions on an even scale. Leave cfg.env.act_scale='log' out.")
        if is_continuous:
            description["mapping"] = self._mapping(Actions(env_spaces.action_space, config.env.act_scale))
        return json.dumps(description)

    def describe(self, config: Config) -> str:
        """For the log. A run that ends in the first phases may leave the policy as it was."""
        cfg = vars(config.policy)["fine_tuning"]
        return (
            f"from the policy of {self.checkpoint.algorithm}, which is held until step {cfg.critic_steps:,} "
            f"and gradually released until step {cfg.critic_steps + cfg.release_steps:,} (cfg.policy.fine_tuning)"
        )

    def _network(self) -> dict[str, Any]:
        """By the cfg's keys, so that it also serves an algorithm of the user's that has our networks."""
        policy = self.checkpoint.cfg["policy"]
        model = {key: value for key, value in policy["model"].items() if key != "encoder"}
        if "critic_head_hidden_size" not in model:
            return {"network": "PG", "arguments": model | {"action_space": policy["action_space"]}}
        if policy["action_space"] == "continuous":
            return {"network": "ContinuousQAC", "arguments": {"action_space": "regression"} | model}
        if "min_q_weight" in policy["learn"]:
            return {"network": "DQN", "arguments": discrete_cql_arguments(model)}
        return {"network": "DiscreteQAC", "arguments": {key: model[key] for key in model if key != "action_space"}}

    def _mapping(self, ours: Actions) -> list[list[float]]:
        """From the offline network's outputs to ours, such that the env gets the same actions."""
        theirs = Actions(self.checkpoint.env_spaces.action_space, self.checkpoint.cfg["env"]["act_scale"])
        centre, radius, low, high = _columns(ours)
        their_centre, their_radius, their_low, their_high = _columns(theirs)
        if (their_low < low - 1e-6).any() or (their_high > high + 1e-6).any():
            log.warning(f"{self.checkpoint.name} has the action space {theirs.space}. It is clipped to {ours.space}.")
        radius = np.where(radius == 0, 1, radius)
        limits = [(np.clip(bound, low, high) - centre) / radius for bound in (their_low, their_high)]
        rows = [their_radius / radius, (their_centre - centre) / radius, *limits]
        return np.clip(rows, -1e30, 1e30).tolist()

    def restore(self, state: AgentState) -> None:
        """Put the network and the normalisers into a new agent's state."""
        checkpoint = self.checkpoint
        policy = state.policy
        check_stored_finite(checkpoint.name, {"model": checkpoint.content["model"]})
        try:
            policy.model.pretrained.network.load_state_dict(checkpoint.content["model"])
        except RuntimeError as error:
            raise UsageError(f"{checkpoint.name} needs the networks that it was trained with: {error}") from None
        policy.preprocessor.load_state_dict(checkpoint.content["inputs"], strict=False)
        if hasattr(policy, "target_model"):
            policy.target_model.load_state_dict(policy.model.state_dict())


def _with_bounds(space: spaces.Space, other: spaces.Space) -> spaces.Space:
    """``other``, if both are plain boxes of one size."""
    are_boxes = isinstance(space, spaces.Box) and isinstance(other, spaces.Box)
    return other if are_boxes and np.prod(space.shape or 1) == np.prod(other.shape or 1) else space


def _columns(actions: Actions) -> list[np.ndarray]:
    """The centre, the radius and the two bounds of each value of an action."""
    leaves = [leaf for leaf in actions.leaves if isinstance(leaf, BoxLeaf)]
    rows = [np.reshape([leaf.centre, leaf.radius, *bounds_of(leaf.space)], (4, -1)) for leaf in leaves]
    return list(np.hstack(rows))
