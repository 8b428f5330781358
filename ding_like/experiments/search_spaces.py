"""What tuning varies, unless told otherwise."""

from typing import Any

from ding_like.experiments.job import agent_class
from ding_like.utils.arguments import whole
from ding_like.utils.extras import require_extra


def search_space(agent: Any, step: int = 100_000) -> dict[str, Any]:
    """Dotted cfg keys, each with a list of choices or an Optuna distribution. ``step`` is a trial's budget."""
    kinds, step = require_extra("optuna.distributions", "tune", "Tuning"), whole("step", step)

    def spread(low: float, high: float) -> Any:
        return kinds.FloatDistribution(low, high, log=True)

    rate, discounts = spread(1e-4, 1e-2), [0.95, 0.98, 0.99, 0.995]
    replay = {"learn.batch_size": [32, 64, 128, 256], "learn.update_per_collect": [4, 8, 16, 32], "nstep": [1, 3, 5]}
    q_learning = replay | {
        "learn.learning_rate": rate,
        "discount_factor": discounts,
        "learn.target_update_freq": [10, 50, 200, 1000],
        "other.eps.decay": kinds.IntDistribution(max(step // 20, 1), step, log=True),
        "other.eps.end": spread(0.01, 0.2),
    }
    critics = replay | {"learn.discount_factor": discounts, "learn.target_theta": spread(0.002, 0.05)}
    deterministic = critics | {"learn.learning_rate_actor": rate, "learn.learning_rate_critic": rate}
    deterministic["collect.noise_sigma"] = spread(0.05, 0.6)
    gradient = {"learn.learning_rate": rate, "learn.entropy_weight": spread(1e-4, 0.05)}
    gradient["collect.discount_factor"] = discounts
    advantages = gradient | {"collect.gae_lambda": [0.8, 0.9, 0.95, 0.98]}
    ppo = advantages | {"learn.batch_size": [64, 128, 256], "learn.clip_ratio": [0.1, 0.2, 0.3]}
    ppo["collect.n_sample"] = [256, 512, 1024, 2048]
    space = {
        "A2C": advantages | {"collect.n_sample": [64, 128, 256, 512]},
        "C51": q_learning,
        "DDPG": deterministic,
        "DQN": q_learning,
        "PG": gradient | {"collect.n_episode": [4, 8, 16, 32]},
        "PPOF": ppo | {"learn.epoch_per_collect": [2, 4, 8, 16]},
        "PPOOffPolicy": ppo | {"learn.update_per_collect": [8, 16, 32, 64]},
        "SAC": critics | {"learn.learning_rate_q": rate, "learn.learning_rate_policy": rate},
        "SQL": q_learning | {"learn.alpha": spread(0.001, 0.3)},
        "TD3": deterministic,
    }[agent_class(agent)._schema.algorithm]
    return {f"policy.{key}": values for key, values in space.items()}
