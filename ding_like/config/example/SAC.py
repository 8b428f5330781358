"""SAC's presets."""

from ding_like.config.example.publish import publish
from ding_like.config.presets.base import Presets
from ding_like.config.presets.shared import (
    DRIFTING_NOISE,
    PENDULUM,
    Q_ACTOR_CRITIC,
    Q_ACTOR_CRITIC_IMAGES,
    Q_ACTOR_CRITIC_LANDER,
    Q_ACTOR_CRITIC_MUJOCO,
    Q_ACTOR_CRITIC_WALKER,
    RARE_EVALUATIONS,
)

_SLOWER = {f"policy.learn.learning_rate_{part}": 1e-3 for part in ("q", "policy", "alpha")}

PRESETS = Presets(
    general={
        **Q_ACTOR_CRITIC,
        "policy.learn.learning_rate_q": 2e-3,
        "policy.learn.learning_rate_policy": 2e-3,
        "policy.learn.learning_rate_alpha": 2e-3,
        "policy.learn.alpha": 0.02,
    },
    # Early on the actor is nearly uniform, and n-step returns would keep valuing that behaviour.
    discrete={"policy.nstep": 1},
    continuous=DRIFTING_NOISE,
    images=Q_ACTOR_CRITIC_IMAGES,
    atari=RARE_EVALUATIONS,
    envs={
        "CartPole-v1": {},
        "Pendulum-v1": PENDULUM,
        "LunarLanderContinuous-v3": {**Q_ACTOR_CRITIC_LANDER, "policy.learn.target_entropy": 0.0},
        "BipedalWalker-v3": {**Q_ACTOR_CRITIC_WALKER, **_SLOWER},
        **{env_id: {**settings, **_SLOWER} for env_id, settings in Q_ACTOR_CRITIC_MUJOCO.items()},
    },
)

supported_env_cfg, supported_env = publish(__name__, PRESETS)
