"""Edits to ``agent.cfg``: each takes effect or is refused."""

from typing import Any

from ding_like.agent.building import remake
from ding_like.checkpoint.checkpoint import MEANING
from ding_like.checkpoint.replay_files import REPLAY_KEYS
from ding_like.config.resolve import as_tree
from ding_like.config.tree import ConfigError, differences, plain, under
from ding_like.envs.factory import SHAPING_KEYS
from ding_like.policy.state import AgentState

# These chose the env and the first weights.
_FIXED_AT_BIRTH = (
    *("seed", "preset", "env.env_id", "policy.model", "policy.action_space"),
    *(f"env.{key}" for key in SHAPING_KEYS),
    *("policy.learn.ppo_param_init", "policy.learn.init_w", "policy.learn.value_norm", "policy.learn.baseline"),
)
_FIXED_WITH_REPLAY = (*REPLAY_KEYS, "policy.cuda", "policy.device")


def apply_edits(core: AgentState, cfg: Any) -> AgentState:
    """``core`` itself if ``cfg`` is still its cfg, or else a new one with the same state."""
    schema = type(core.config)
    edited = as_tree(schema.parse(schema.nested(plain(cfg))))
    if edited["env"]["stop_value"] is None:
        raise ConfigError("cfg.env.stop_value cannot be set back to None. Give a return, or inf to never stop early.")
    changed = differences(as_tree(core.config), edited)
    if not changed:
        return core

    trained = core.policy.counters.step > 0
    fixed: tuple[str, ...] = _FIXED_AT_BIRTH
    if trained:
        fixed += MEANING + (("policy.learn.alpha",) if edited["policy"]["learn"].get("auto_alpha") else ())
    if core.replay is not None and len(core.replay):
        fixed += _FIXED_WITH_REPLAY
    if refused := [key for key in changed if under(key, fixed)]:
        raise ConfigError(f"cfg key {refused[0]!r} cannot be changed any more. Pass it to the constructor, in cfg=.")

    state = core.policy.state_dict()
    new = remake(core, edited, core.policy.model)
    new.policy.load_state_dict(
        state if trained else {key: state[key] for key in state.keys() & {"target_model", "baseline"}}
    )
    new.replay = core.replay or None  # an empty one is made anew, from the new cfg
    return new
