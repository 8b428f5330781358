"""The offline algorithms' presets. Observations and rewards are normalised, so that one preset serves any env."""

import math
from dataclasses import dataclass, field

from ding_like.config.presets.base import Presets, when
from ding_like.config.tasks import Task
from ding_like.config.tree import Tree, at

_MIN_VARIETY = 0.01


@dataclass(frozen=True)
class _ByVariety:
    """Scales the behaviour regularisation by ``Task.action_variety``, how stochastic the data is.

    The less the data's actions vary, the less is known of other actions, and the closer the actor must stay to them.
    """

    # Keys of `policy.learn` to scale. A preset's value is for random data, and is multiplied by variety ** power.
    powers: dict[str, int]
    # Data of less variety counts as deterministic. The power is then doubled, and further settings apply.
    deterministic_below: float = _MIN_VARIETY
    deterministic: Tree = field(default_factory=dict)

    def __call__(self, task: Task, settings: Tree) -> Tree:
        if task.action_variety is None:
            return {}
        changes: Tree = {}
        variety = max(task.action_variety, _MIN_VARIETY)
        if variety < self.deterministic_below:
            variety *= variety / self.deterministic_below
            changes |= self.deterministic
        for key, power in self.powers.items():
            scaled = at(settings, f"policy.learn.{key}") * variety**power
            changes[f"policy.learn.{key}"] = float(f"{scaled:.2g}")
        return changes


_EVERY_OFFLINE_AGENT: Tree = {
    "env.stop_value": math.inf,
    "env.norm_obs.use_norm": True,
    "policy.eval.evaluator.eval_freq": 5000,
}
_VALUE_BASED: Tree = {
    **_EVERY_OFFLINE_AGENT,
    "env.norm_reward.use_norm": True,
    "policy.learn.target_theta": 0.02,
    "policy.model.layer_norm": True,
}
_ACTOR_CRITIC_RATES: Tree = {"policy.learn.learning_rate_actor": 1e-3, "policy.learn.learning_rate_critic": 1e-3}
_SAC_BASED: Tree = {
    "policy.learn.learning_rate_policy": 1e-3,
    "policy.learn.learning_rate_alpha": 1e-3,
    "policy.learn.alpha": 0.02,
}
_CONVOLUTIONS = [32, 64, 64, 256]


BC = Presets(
    {**_EVERY_OFFLINE_AGENT, "policy.model.encoder_hidden_size_list": [128], "policy.learn.learning_rate": 1e-3},
    images={"policy.model.encoder_hidden_size_list": _CONVOLUTIONS},
)

TD3BC = Presets(
    {**_VALUE_BASED, **_ACTOR_CRITIC_RATES, "policy.learn.alpha": 15},
    envs={"Pendulum-v1": {"policy.learn.alpha": 70}},
    rules=[when(then=_ByVariety({"alpha": 1}))],
)

_AS_PRECISE_AS_BC: Tree = {
    "policy.model.actor_head_hidden_size": 128,
    "policy.learn.actor_update_freq": 1,
    "policy.learn.lr_scheduler": (20_000, 0.05),
}

REBRAC = Presets(
    {
        **_VALUE_BASED,
        **_ACTOR_CRITIC_RATES,
        "policy.nstep": 3,
        "policy.model.actor_head_layer_num": 1,
        "policy.model.critic_head_layer_num": 1,
    },
    discrete={"policy.learn.actor_bc_weight": 0.05, "policy.learn.conservative_weight": 0.01},
    continuous={"policy.learn.actor_bc_weight": 0.01},
    rules=[when(then=_ByVariety({"actor_bc_weight": -1}, deterministic_below=0.2, deterministic=_AS_PRECISE_AS_BC))],
)

IQL = Presets(
    {**_VALUE_BASED, **_ACTOR_CRITIC_RATES, "policy.learn.beta": 50}, rules=[when(then=_ByVariety({"beta": 1}))]
)

CQL = Presets(
    {**_VALUE_BASED, "policy.learn.learning_rate_q": 1e-3},
    discrete={"policy.learn.min_q_weight": 0.3, "policy.nstep": 3},
    continuous={
        **_SAC_BASED,
        "policy.learn.min_q_weight": 0.01,
        "policy.learn.actor_bc_weight": 0.003,
        "policy.learn.num_actions": 2,
    },
    images={"policy.model.encoder_hidden_size_list": _CONVOLUTIONS},
    envs={"Pendulum-v1": {"policy.learn.min_q_weight": 0.001}},
    rules=[when(then=_ByVariety({"min_q_weight": -1, "actor_bc_weight": -2}))],
)

MOPO = Presets({**_VALUE_BASED, "policy.learn.learning_rate_q": 1e-3, **_SAC_BASED})
