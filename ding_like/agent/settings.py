"""From a constructor's arguments and a task to the whole cfg. These functions change nothing, and step no env."""

from dataclasses import replace
from functools import partial
from typing import Any

from ding_like.agent.arguments import AgentArgs
from ding_like.agent.pretrained import refuse_fine_tuning_keys
from ding_like.config.common import Config, EnvConfig, ImageInput
from ding_like.config.resolve import as_tree, choose_preset, default_exp_name, keys_that_adapt, resolve, why_no_preset
from ding_like.config.section import Role
from ding_like.config.tasks import Task
from ding_like.config.tree import ConfigError, Tree, at, flatten, merge, nest, under
from ding_like.envs.factory import EnvFactory
from ding_like.envs.games.spaces import GameSpaces
from ding_like.envs.spaces.env_spaces import EnvSpaces
from ding_like.envs.spaces.observations import Observations
from ding_like.policy.common.recurrence import is_recurrent

_CNN_KEYS = ("policy.model.encoder_hidden_size_list", "policy.model.impala_cnn_encoder")
_LEAST_SIDE_TO_SHRINK = 36  # smaller images are cheap as they are


def task_of(env: EnvFactory | EnvSpaces, image_input: ImageInput = "pixels") -> Task:
    env_spaces = env.env_spaces if isinstance(env, EnvFactory) else env
    game = None
    if isinstance(env_spaces, GameSpaces):
        game, env_spaces = env_spaces, env_spaces.main_team.view
    actions = env_spaces.actions
    obs_shape = env_spaces.observations.input_shape(image_input)
    task = Task(None, obs_shape, actions.kind, actions.model_shape, bounded=actions.bounded, image_input=image_input)
    task = replace(task, has_wide_bounds=actions.has_wide_bounds)
    task = replace(task, obs_shape_under=partial(_obs_shape, env_spaces.observations), game=game)
    if isinstance(env, EnvSpaces):
        return task
    return replace(task, env_id=env.env_id, is_atari=env.is_atari, num_envs=env.size or 1)


def _obs_shape(observations: Observations, cfg: EnvConfig) -> Any:
    if cfg.image_side and not (cfg.image_input == "pixels" and any(leaf.is_picture for leaf in observations.leaves)):
        raise ConfigError("cfg key 'env.image_side' needs images of pixels, from 0 to 255 or to 1. Leave it out.")
    if cfg.image_frames and not (cfg.image_side and observations.frames > 1):
        raise ConfigError("cfg key 'env.image_frames' needs an 'env.image_side', and stacked frames. Leave it out.")
    return observations.shrunk(cfg.image_side, cfg.image_frames).input_shape(cfg.image_input, cfg.flatten_obs)


def task_for(args: AgentArgs, env: EnvFactory | EnvSpaces) -> Task:
    """What presets may depend on: the env, and what the arguments and the policy declare."""
    policy_class = args.algorithm.policy_for(task_of(env))
    model = getattr(policy_class, "model_class", None) if args.model is None else args.model
    has_own_networks = args.model is not None or at(args.cfg, "policy.model.encoder") is not None
    has_own_networks |= not policy_class.takes_preset_networks
    task = task_of(env, _image_input(args, env, has_own_networks))
    spaces = task.game.main_team.view if task.game else env.env_spaces if isinstance(env, EnvFactory) else env
    return replace(
        task,
        takes_light_path=task.image_input == "pixels" and _takes_light_path(args, spaces, has_own_networks),
        has_spare_frames=task.is_atari and spaces.frames > 1 and at(args.cfg, "env.frame_stack") is None,
        has_own_networks=has_own_networks,
        uses_memory=bool(at(args.cfg, "policy.model.memory")) or is_recurrent(model),
        has_cost_limit=bool(EnvConfig(cost_limit=at(args.cfg, "env.cost_limit")).cost_limits),
        fine_tunes=args.pretrained is not None,
    )


def _image_input(args: AgentArgs, env: EnvFactory | EnvSpaces, has_own_networks: bool) -> ImageInput:
    """The user's or the checkpoint's. The env's first image decides only with a preset, and for networks of ours."""
    if stated := at(args.cfg, "env.image_input"):
        return stated
    if args.our_checkpoint:
        return args.our_checkpoint.cfg["env"]["image_input"]
    if has_own_networks or args.algorithm.is_offline() or not uses_preset(args) or isinstance(env, EnvSpaces):
        return "pixels"
    return "raw" if env.image_input == "flat" and any(at(args.cfg, key) for key in _CNN_KEYS) else env.image_input


def _takes_light_path(args: AgentArgs, spaces: EnvSpaces, has_own_networks: bool) -> bool:
    """As the user or the checkpoint says. A user who has chosen a network or an input means it for whole images."""
    stated = (args.our_checkpoint.cfg["env"] if args.our_checkpoint else {}) | args.cfg.get("env", {})
    if "image_side" in stated:
        return bool(stated["image_side"])
    if has_own_networks or any(at(args.cfg, key) for key in (*_CNN_KEYS, "policy.model.obs_shape")):
        return False
    leaves = spaces.observations.leaves
    is_large = any(leaf.is_picture and max(leaf.sides) >= _LEAST_SIDE_TO_SHRINK for leaf in leaves)
    return is_large and not {"norm_obs", "image_input", "flatten_obs"} & stated.keys()


def uses_preset(args: AgentArgs) -> bool:
    return not why_no_preset(args.cfg, ding_checkpoint=args.checkpoint is not None)


def resolve_cfg(
    args: AgentArgs, env: EnvFactory | EnvSpaces, task: Task, name: str, default_stop_value: float | None
) -> tuple[str, Config]:
    """A phrase that says where the defaults came from, and the whole cfg. ``name`` is the task's, for ``exp_name``."""
    schema = args.algorithm.config_class
    origin, defaults = _defaults(args, task)
    name = args.env.rpartition(":")[2] if isinstance(args.env, str) else name
    layers = [defaults, args.cfg, {"exp_name": args.cfg.get("exp_name") or default_exp_name(name, schema.algorithm)}]
    if default_stop_value is not None:
        layers.append({"env": {"stop_value": default_stop_value}})
    if kwargs := args.env_cfg.get("kwargs"):
        if isinstance(env, EnvSpaces):
            raise ConfigError("cfg.env.kwargs go to gym.make, but this agent has no env to make. Give env_id=.")
        layers.append({"env": {"kwargs": kwargs}})
    if isinstance(env, EnvFactory):
        brought = {key: each for key, each in env.settings.items() if f"env.{key}" not in schema.always_idle}
        from_env: Tree = {"env": brought}
        if (env.device or "").startswith("cuda") and at(args.cfg, "policy.cuda") is None:
            from_env["policy"] = {"device": env.device}  # so that no step is copied
        layers.insert(1, from_env)
        layers.append({"env": env.shaping})
    config = resolve(schema, merge(*layers), task)

    if kwargs and config.env.backend == "envpool":
        raise ConfigError("cfg.env.backend='envpool' cannot take cfg.env.kwargs. Leave one of them out.")
    if (at(args.cfg, "policy.hindsight") or {}).keys() == {"share"} and not config.policy.uses_hindsight:
        raise ConfigError("cfg key 'policy.hindsight.share' needs a 'policy.hindsight.strategy', such as 'future'.")
    if args.pretrained:
        actor = args.pretrained.actor(env.env_spaces if isinstance(env, EnvFactory) else env, config)
        config = schema.parse(merge(as_tree(config), nest({"policy.fine_tuning.actor": actor})))
        origin += f", {args.pretrained.describe(config)}"
    elif not args.checkpoint:
        refuse_fine_tuning_keys(config)
    return origin, config


def _defaults(args: AgentArgs, task: Task) -> tuple[str, Tree]:
    """What lies under the user's cfg: the preset or, for stored weights, the cfg that they were trained with."""
    schema = args.algorithm.config_class
    checkpoint = args.our_checkpoint
    if checkpoint is None:
        return choose_preset(args.algorithm.presets, args.cfg, task, ding_checkpoint=args.checkpoint is not None)
    origin, stored = "the checkpoint's cfg", checkpoint.cfg
    if args.cfg.get("preset") is not None:
        origin, preset = choose_preset(args.algorithm.presets, args.cfg, task)
        stored = merge(preset, checkpoint.structural_cfg(schema))
    restated = [key for key, value in flatten(args.cfg).items() if value != at(stored, key)]
    adapting = (key for key in keys_that_adapt(restated) if not under(key, schema.keys_with(Role.INITIAL)))
    dropped = (*schema.keys_with(Role.NOT_INHERITED, Role.DEVICE), *adapting)
    known = set(schema.paths())  # the checkpoint may be of a policy with further keys
    known.update(f"env.cost_limit.{key}" for key in EnvConfig(cost_limit=at(stored, "env.cost_limit")).costs)
    kept = {key: value for key, value in flatten(stored).items() if key in known and not under(key, dropped)}
    return origin, nest(kept)
