"""Resolves a cfg: schema defaults < preset < the user's cfg < arguments, completed from the env."""

import math
import os
import sys
from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from ding_like.config.common import SAMPLE_EFFICIENT, Config, EnvConfig
from ding_like.config.env_kwargs import decoded, import_path_in, with_exact_kwargs
from ding_like.config.presets.base import Presets, least_settings
from ding_like.config.tasks import Task
from ding_like.config.text_files import read_settings
from ding_like.config.tree import ConfigError, Tree, at, flatten, merge, nest, plain, undotted
from ding_like.utils.files import as_name, leads_outside, user_path
from ding_like.utils.log import log

_OTHER_EXPLORATION = "model.use_sde", "action_levels", "collect.action_repeat"
# A value that the user states is kept as it is, so the preset's key that would adapt it is dropped.
_ADAPTED_BY = [
    ("policy.eval.evaluator.eval_freq", "policy.eval.evaluator.adaptive"),
    ("policy.eval.evaluator.eval_env_steps", "policy.eval.evaluator.adaptive"),
    ("policy.collect.discount_factor", "policy.collect.max_discount_factor"),
    *((f"policy.{at}discount_factor", "policy.collect.min_discount_factor") for at in ("", "learn.", "collect.")),
    ("policy.learn.learning_rate", "policy.learn.max_kl"),
    ("policy.random_collect_size", "policy.max_random_collect_size"),
    ("policy.model.encoder_hidden_size_list", "policy.model.conv_layer_num"),
    ("policy.collect.noise_correlation", "policy.collect.noise_hold"),
    ("policy.collect.noise_hold", "policy.collect.hold_after_warm_up"),
    *((f"policy.{key}", "policy.collect.correlated_steps") for key in _OTHER_EXPLORATION),
    *(
        (f"policy.{key}", "policy.learn.init_log_sigma")
        for key in ("model.use_sde", "model.sigma_type", "action_levels")
    ),
]
# A user who sets one of these means the usual networks, and no categorical or hyperspherical ones.
_KEYS_OF_PLAIN_NETWORKS = (
    "env.norm_reward",
    "policy.reward_batch_norm",
    *(f"policy.model.{key}" for key in ("activation", "norm_type", "layer_norm")),
)


def read(schema: type[Config], cfg: Any) -> Tree:
    """A nested, validated copy of a user's cfg or cfg file, with only the keys that they gave."""
    if isinstance(cfg, str | os.PathLike):
        path = user_path(cfg)
        tree = read_settings(path)
        if not tree:
            log.warning(f"{path} holds no settings, so none are changed.")
        return read_from_file(schema, tree, path)
    if not isinstance(cfg, Mapping | None):
        raise ConfigError(f"cfg must be a dict or the path of a file, not {type(cfg).__name__}.")
    nested = schema.nested(undotted(plain(with_exact_kwargs(cfg or {}))))
    return plain(schema.parse(nested).model_dump(exclude_unset=True))


def read_from_file(schema: type[Config], tree: Tree, path: Path) -> Tree:
    """``read`` for settings that a file gave, which choose neither what is imported nor where files go."""
    try:
        cfg = read(schema, tree)
    except ConfigError as error:
        raise ConfigError("\n".join(f"{path}: {line}" for line in str(error).splitlines())) from None
    if name := import_path_in(decoded(at(cfg, "env.kwargs"))):
        raise ConfigError(
            f"{path}: env.kwargs name {name!r}, which the env might import. "
            "If you trust it, pass that argument yourself: in a dict as cfg=, or with --env-arg."
        )
    env_id = at(cfg, "env.env_id") or ""
    if (module := env_id.rpartition(":")[0]) and module not in sys.modules:
        raise ConfigError(
            f"{path} names the env {env_id!r}, but a file cannot import a module. If you trust it, first "
            f"`import {module}`; on the command line, give that id as the env."
        )
    folder = cfg.get("exp_name")
    is_runs_own = folder and path.name == "cfg.json" and os.path.realpath(folder) == os.path.realpath(path.parent)
    if folder and leads_outside(folder) and not is_runs_own:
        del cfg["exp_name"]
        log.warning(f"{path} cannot choose {folder}, which is not below the working directory. Only exp_name= can.")
    return cfg


def as_tree(config: Config) -> Tree:
    return plain(config.model_dump())


def is_complete(user: Tree) -> bool:
    return at(user, "policy.model.obs_shape") is not None


def why_no_preset(user: Tree, *, ding_checkpoint: bool = False) -> str | None:
    """Why a user's cfg gets no preset, or None if it gets one."""
    if user.get("preset") is False:
        return "cfg.preset is False"
    if user.get("preset") is None:
        if ding_checkpoint:
            return "the weights are DI-engine's"
        if is_complete(user):
            return "the cfg sets obs_shape, as DI-engine's complete cfgs do"
    return None


def choose_preset(presets: Presets, user: Tree, task: Task, *, ding_checkpoint: bool = False) -> tuple[str, Tree]:
    """The preset that a user's cfg overrides: a phrase that names it in the log, and its settings."""
    if reason := why_no_preset(user, ding_checkpoint=ding_checkpoint):
        is_di_engines = ding_checkpoint or is_complete(user)  # where act_scale is off unless the cfg has it
        return f"no preset ({reason})", {} if is_di_engines else least_settings(task)
    if user.get("preset") == SAMPLE_EFFICIENT:
        if not presets.has_rules_for("costly steps"):
            raise ConfigError(
                f"This algorithm has no {SAMPLE_EFFICIENT!r} preset, which needs a replay buffer of env steps. "
                "SAC, TD3, DDPG, DQN, C51 and SQL have one."
            )
        task = replace(task, sample_efficient=True)
    if any(at(user, key) is not None for key in _KEYS_OF_PLAIN_NETWORKS):
        task = replace(task, has_own_networks=True)
    name, settings = presets.choose(task)
    dropped = keys_that_adapt(flatten(user))
    origin = f"the {name} preset" if name else "no preset (the algorithm has none for this env)"
    return origin, nest({key: value for key, value in flatten(settings).items() if key not in dropped})


def keys_that_adapt(stated: Collection[str]) -> set[str]:
    """The keys of a preset that would take effect in place of the ``stated`` ones."""
    return {adapting for key, adapting in _ADAPTED_BY if key in stated}


def resolve(schema: type[Config], tree: Tree, task: Task) -> Config:
    """Complete merged settings with what the env dictates, and validate them."""
    obs_shape = task.obs_shape_under(EnvConfig.parse(tree.get("env", {}))) if task.obs_shape_under else task.obs_shape
    from_env: Tree = {"policy.model.obs_shape": obs_shape, "policy.model.action_shape": task.action_shape}
    action_keys = schema.policy_schema().action_keys(task.action_kind.removeprefix("multi-"))
    from_env |= {f"policy.{key}": value for key, value in action_keys.items()}
    for key, required in from_env.items():
        given = at(tree, key)
        if given not in (None, required, [required]):
            raise ConfigError(
                f"cfg key {key!r} is {given!r}, but {task.env_id or 'the env'} needs {required!r}. "
                "Correct the key or leave it out."
            )
    if at(tree, "env.act_scale") and not task.has_continuous_actions:
        raise ConfigError(
            "cfg key 'env.act_scale' is for continuous actions, but the env's are discrete. Leave it out."
        )
    from_env["env.env_id"] = task.env_id
    if at(tree, "env.stop_value") is None:
        from_env["env.stop_value"] = math.inf if task.reward_threshold is None else task.reward_threshold
    return schema.parse(merge(tree, nest(from_env)))


def default_exp_name(env_name: str, algorithm: str) -> str:
    """``<env>-<algorithm>`` as one folder, also for ids such as ``ALE/Pong-v5``."""
    label = "PPO" if algorithm == "PPOF" else algorithm  # as in DI-engine
    return as_name(f"{env_name}-{label}")
