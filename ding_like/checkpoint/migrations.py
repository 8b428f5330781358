"""Upgrades of stored files to today's formats. No other module knows what an earlier release wrote.

A file is upgraded in memory, once, as it is read, and is never rewritten for that. The tables here describe files that
exist, so they must not follow later changes of the defaults or the presets. Version 1 was written by releases 0.1.0
and 0.2.0, and the second added keys to it.
"""

import hashlib
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import gymnasium as gym

from ding_like.config.tree import LIVE_OBJECT, Tree, at, merge, nest

Stored = dict[str, Any]

# Checkpoints and models.

_CONTINUOUS = ("DDPG", "TD3", "SAC")
_Q_LEARNING = ("DQN", "C51", "SQL")
_OFFLINE = ("BC", "TD3BC", "IQL", "CQL", "MOPO")

# The cfg keys that a checkpoint of version 1 may lack, each with the value that behaves as that release did.
_LATER_KEYS: Tree = {
    "env.kwargs": {},
    "env.n_confirm_step": 0,
    "env.confirm_margin": 2.0,
    "env.info_keys": [],
    "env.cost_limit": None,
    "env.teams": None,
    "env.competitive": None,
    "env.global_state": True,
    "env.flatten_obs": True,
    "env.image_input": "pixels",
    "env.image_side": None,
    "env.image_frames": None,
    "policy.eval.evaluator.adaptive": False,
}
# Those of `cfg.policy` that only some algorithms have.
_LATER_POLICY_KEYS: list[tuple[tuple[str, ...], Tree]] = [
    ((*_CONTINUOUS, *_Q_LEARNING, *_OFFLINE, "PG"), {"model.encoder": None}),
    ((*_CONTINUOUS, "TD3BC"), {"model.concat_obs": False, "model.n_atom": None, "model.hyperspherical": False}),
    ((*_CONTINUOUS, *_Q_LEARNING), {"collect.overlap": False, "collect.noise_hold": 1}),
    ((*_CONTINUOUS, *_Q_LEARNING, "A2C", "PPOF"), {"collect.min_discount_factor": None}),
    (("PPOF",), {"learn.max_kl": None, "learn.init_log_sigma": None, "collect.correlated_steps": 0}),
    (("PPOF",), {"collect.action_repeat": 1, "action_levels": None}),
    ((*_CONTINUOUS, "DQN"), {"hindsight.strategy": None, "hindsight.share": 0.8}),
    (
        (*_CONTINUOUS, "DQN", "A2C", "PPOF"),
        {"fine_tuning.actor": None, "fine_tuning.critic_steps": 2000, "fine_tuning.release_steps": 20_000},
    ),
    (_CONTINUOUS, {"max_random_collect_size": 0, "collect.hold_after_warm_up": True}),
    ((*_CONTINUOUS, "DQN"), {"fine_tuning.anchor_episodes": 0}),
    (("DDPG", "TD3"), {"learn.saturation_weight": 0.0}),
    (("TD3", "TD3BC"), {"learn.delay_target_update": False}),
    (_Q_LEARNING, {"model.conv_layer_num": 1}),
    (("DQN",), {"learn.gap_weight": 0.0}),
    (("SAC",), {"learn.target_entropy_per_action": -1.0}),
    (("A2C", "PPOF"), {"model.memory": None, "model.memory_size": 64, "learn.sequence_length": 16}),
    (("A2C", "PPOF"), {"collect.max_discount_factor": None}),
    (("PPOF",), {"learn.eps": 1e-8, "rnd.when": "asked", "learn.magnet_weight": 0.0, "learn.magnet_rate": 0.03}),
    (("CQL",), {"learn.greedy_backup": False, "learn.actor_bc_weight": 0.0}),
    (("ReBRAC",), {"learn.conservative_weight": 0.0}),
]

# The stop values in the presets of 0.1.0, by env and algorithm.
_PRESET_STOP_VALUES: dict[str | None, dict[str, float]] = {
    "Pendulum-v1": dict.fromkeys((*_CONTINUOUS, "PPOF", "PPOOffPolicy"), -200.0) | {"A2C": -250.0, "PG": -250.0},
    "HalfCheetah-v5": dict.fromkeys((*_CONTINUOUS, "PPOF"), 10_000.0),
    "Hopper-v5": dict.fromkeys((*_CONTINUOUS, "PPOF"), 3000.0),
    "Walker2d-v5": dict.fromkeys((*_CONTINUOUS, "PPOF"), 4200.0),
}


def upgrade_checkpoint(stored: Mapping[str, Any]) -> Mapping[str, Any]:
    """A checkpoint of ours, of any version, as today's. ``stored`` may be the user's dict, and is left as it is."""
    return _checkpoint_to_2(stored) if stored["format_version"] < 2 else stored


def _checkpoint_to_2(stored: Mapping[str, Any]) -> Stored:
    content = {**stored, "format_version": 2}
    later = [nest(keys) for algorithms, keys in _LATER_POLICY_KEYS if stored["algorithm"] in algorithms]
    content["cfg"] = merge(nest(_LATER_KEYS), {"policy": merge(*later)}, stored["cfg"])

    content["origin"] = {"presets": None, "env_edits": {"train": [], "eval": []}, **stored["origin"]}
    means = [name for name in content["origin"].get("env_statistics") or () if name.endswith(".mean")]
    content["origin"]["env_normalisers"] = [name.partition(".")[0] for name in means if ".return_rms." not in name]
    if "default_stop_value" not in content["origin"]:
        content["origin"]["default_stop_value"] = _default_stop_value(content)

    parts = [key for key in stored if key.startswith("optimizer") or key in ("inputs", "rnd", "dynamics")]
    content |= {key: _state_to_2(stored[key]) for key in parts}
    if "snapshot" in stored:
        content["snapshot"] = _snapshot_to_2(stored)
    return content


def _default_stop_value(content: Stored) -> Stored | None:
    """0.1.0 did not note who chose the stop value, so one that equals a default of that release is taken for it."""
    if content["origin"].get("definition"):
        return None
    cfg = content["cfg"]
    env_id = cfg["env"]["env_id"]
    value = float(cfg["env"]["stop_value"])
    threshold = getattr(gym.registry.get(env_id or ""), "reward_threshold", None)
    registered = math.inf if threshold is None else threshold
    preset = _PRESET_STOP_VALUES.get(env_id, {}).get(content["algorithm"], registered)
    if content["algorithm"] in _OFFLINE:
        preset = math.inf
    uses_preset = cfg["preset"] is not False and value == preset
    if uses_preset or value == registered:
        return {"value": value, "without_eval_env": value, "uses_preset": uses_preset}
    return None


def _snapshot_to_2(checkpoint: Mapping[str, Any]) -> Stored:
    stored = checkpoint["snapshot"]
    args = dict(stored["plan"])
    args["use_rnd"] = args.pop("curious")
    loop = {}
    if checkpoint["origin"].get("dataset"):  # an offline call, which counts as if it began at the snapshot
        loop["first_iter"] = checkpoint["counters"]["train_iter"]
    if checkpoint["algorithm"] == "MOPO":  # no buffer has this capacity, so new model rollouts are made
        loop |= {"state": {"capacity": 0}, "pieces": []}
    return {
        "args": args,
        "progress": {"eval_steps": {}, "best_needs_score": False, **stored["standing"]},
        "rows": stored["rows"],
        "random": stored["random"],
        "returns": stored["returns"],
        "update_remainder": stored["owed"],
        "replay": stored["replay"] or {},
        "loop": loop | stored.get("loop", {}),
    }


def _state_to_2(state: Any) -> Any:
    """The nested state of optimisers and normalisers, with what 0.1.0 did not store."""
    if not isinstance(state, Mapping):
        return state
    upgraded = {key: _state_to_2(value) for key, value in state.items()}
    if "debias" in state:
        upgraded.setdefault("layout", None)
    for key, value in state.items():
        if str(key).endswith("return_moments.std"):
            upgraded.setdefault(f"{key.removesuffix('std')}largest_reward", value.new_zeros(()))
    return upgraded


def upgrade_model(stored: Stored) -> Stored:
    """The file of a model that a Trainer has fitted."""
    if stored["format_version"] < 2:
        return stored | {"format_version": 2, "state": _state_to_2(stored["state"])}
    return stored


ON_ALL_STEPS = "app_config on all steps"


def upgrade_stage_settings(stored: Tree, wanted: Tree) -> Tree:
    """Those in a stage's record, for comparison. Earlier ones have a checksum of ``app_config`` on a few steps only."""
    return {key: wanted[key] for key in wanted.keys() & {ON_ALL_STEPS}} | stored


def upgrade_piece(piece: Stored, policy: Any) -> Stored:
    """A piece of ``policy``'s replay buffer, with today's columns. Those of PPOOffPolicy were others in 0.1.0.

    It goes by the columns and not by a version, since a snapshot of today may list the files of an earlier one.
    """
    columns = dict(piece["columns"])
    if {"log_p", "value", "target"} <= columns.keys():
        columns["log_prob"] = columns.pop("log_p")
        # These were in the critic's units of the time, which are lost. 0.1.0 also read them in the latest.
        for old, new in (("value", "raw_value"), ("target", "returns")):
            columns[new] = policy.value_scale.decode(columns.pop(old).to(policy.device))
    return {**piece, "columns": columns}


# A run's folder.


def previous_snapshot_path(today: Path) -> Path:
    """Where a run's folder has the snapshot before the latest. A run of version 1 keeps it beside ``ckpt``."""
    earlier = today.parent.with_name("previous_snapshot.pth.tar")
    return earlier if earlier.is_file() and not today.is_file() else today


# Experiments.

_NO_OWN_AGENT = "dc937b59892604f5a86ac96936cd7ff0"  # the digest that version 1 stored for an agent of ours


def upgrade_job_settings(stored: Tree, version: int, wanted: Tree, resume: bool) -> Tree:
    """The ``settings`` of job.json, of solve.json or of a study, for comparison with those that are ``wanted``.

    Version 1 had hashes, which cannot be read back. That of a registry's entry is worked out again from the wanted one.
    Code and demonstrations count as the wanted ones, since only ``resume`` lets such a run be reused.
    """
    if version >= 2:
        return stored
    settings = {key: value for key, value in stored.items() if key not in ("digests", "policy", "encoder")}
    if "policy" in stored or (at(stored, "digests.agent") or _NO_OWN_AGENT) != _NO_OWN_AGENT:
        settings["agent"] = LIVE_OBJECT
    elif "digests" not in stored:  # 0.1.0 did not note an own agent with a policy of ours
        settings["agent"] = wanted["agent"]
    if "model" in stored:
        settings["model"] = LIVE_OBJECT
    env = wanted["env"]
    if LIVE_OBJECT in str(env) or stored.get("env") == _hash_of_entry(env):
        settings["env"] = env
    if resume and at(stored, "train.demonstrations"):
        settings["train"] = stored["train"] | {"demonstrations": at(wanted, "train.demonstrations")}
    return settings


def _hash_of_entry(entry: Tree) -> str:
    def listed(value: Any) -> Any:
        if isinstance(value, dict):
            value = [part for key in sorted(value, key=str) for part in (key, value[key])]
        return list(map(listed, value)) if isinstance(value, list) else value

    values = listed([entry["id"], entry["kwargs"], entry["max_episode_steps"], None])
    return hashlib.sha256(repr(values).encode()).hexdigest()[:16]
