"""The merge: schema defaults < preset < the user's cfg < arguments, completed from the env."""

import math
import os
from collections.abc import Mapping
from typing import Any

from ding_like.config.common import Config
from ding_like.config.presets.base import Presets
from ding_like.config.tasks import Task
from ding_like.config.text_files import read_settings
from ding_like.config.tree import ConfigError, Tree, at, merge, nest, plain, undotted
from ding_like.utils.files import as_name, user_path


def read(schema: type[Config], cfg: Any) -> Tree:
    """A private, nested and checked copy of a user's cfg, or cfg file, holding only the keys that they gave."""
    if isinstance(cfg, str | os.PathLike):
        tree = read_settings(path := user_path(cfg))
        try:
            return read(schema, tree)
        except ConfigError as error:
            raise ConfigError("\n".join(f"{path}: {line}" for line in str(error).splitlines())) from None
    if not isinstance(cfg, Mapping | None):
        raise ConfigError(f"cfg must be a dict or the path of a file, not {type(cfg).__name__}.")
    return plain(schema.parse(schema.nested(undotted(plain(cfg or {})))).model_dump(exclude_unset=True))


def as_tree(config: Config) -> Tree:
    return plain(config.model_dump())


def choose_preset(presets: Presets, user: Tree, task: Task, *, ding_checkpoint: bool = False) -> tuple[str, Tree]:
    """The settings that lie under a user's cfg, and a phrase for the log that names them."""
    if user.get("preset") is False:
        return "no preset (cfg.preset is False)", {}
    if user.get("preset") is None:
        if ding_checkpoint:
            return "no preset (the weights are DI-engine's)", {}
        if at(user, "policy.model.obs_shape") is not None:
            return "no preset (the cfg sets obs_shape, as DI-engine's complete cfgs do)", {}
    name, settings = presets.choose(task)
    return f"the {name} preset", settings


def resolve(schema: type[Config], tree: Tree, task: Task) -> Config:
    """Complete merged settings with what the env dictates, and validate them."""
    facts: Tree = {"policy.model.obs_shape": task.obs_shape, "policy.model.action_shape": task.action_shape}
    action_keys = schema.policy_schema().action_keys(task.action_kind.removeprefix("multi-"))
    facts |= {f"policy.{key}": value for key, value in action_keys.items()}
    for key, fact in facts.items():
        if (given := at(tree, key)) not in (None, fact, [fact]):
            raise ConfigError(
                f"cfg key {key!r} is {given!r}, but {task.env_id or 'the env'} needs {fact!r}. "
                "Correct the key or leave it out."
            )
    if at(tree, "env.act_scale") and not task.has_continuous_actions:
        raise ConfigError(
            "cfg key 'env.act_scale' is for continuous actions, but the env's are discrete. Leave it out."
        )
    facts["env.env_id"] = task.env_id
    if at(tree, "env.stop_value") is None:
        facts["env.stop_value"] = math.inf if task.reward_threshold is None else task.reward_threshold
    return schema.parse(merge(tree, nest(facts)))


def default_exp_name(env_name: str, algorithm: str) -> str:
    """``<env>-<algorithm>`` as one folder, also for ids such as ``ALE/Pong-v5``."""
    label = "PPO" if algorithm == "PPOF" else algorithm  # as in DI-engine
    return as_name(f"{env_name}-{label}")
