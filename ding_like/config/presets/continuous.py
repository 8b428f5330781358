"""The presets of DDPG, TD3 and SAC."""

from ding_like.config.presets.base import Presets, on_envs, when
from ding_like.config.presets.shared import (
    EVERY_AGENT,
    HINDSIGHT,
    LIGHT_PATH,
    MUJOCO,
    PENDULUM,
    RARE_EVALUATIONS,
    SAMPLE_EFFICIENT,
    SHORT_EPISODES,
    SINGLE_STEPS_FOR_HINDSIGHT,
    WIDE_BOUNDS,
)
from ding_like.config.tasks import Task
from ding_like.config.tree import Tree

Q_ACTOR_CRITIC: Tree = {
    **EVERY_AGENT,
    "env.collector_env_num": 8,
    "policy.model.layer_norm": True,
    "policy.nstep": 3,
    "policy.random_collect_size": 1000,
    "policy.collect.n_sample": 32,
    "policy.learn.update_per_collect": 8,
    "policy.learn.batch_size": 128,
    "policy.learn.target_theta": 0.02,
    "policy.other.replay_buffer.replay_buffer_size": 500_000,
    "policy.eval.evaluator.eval_freq": 1000,
}

DRIFTING_NOISE: Tree = {"policy.collect.noise_correlation": 0.7}

LASTING_EXPLORATION: Tree = {"policy.collect.noise_hold": 100, "policy.max_random_collect_size": 50_000}

# An early critic may favour a bound everywhere. A deterministic actor that saturates there gets no gradient back.
UNSATURATED: Tree = {"policy.learn.saturation_weight": 1e-3}

# Strongly correlated noise keeps the engine off for long enough to discover the landing reward.
Q_ACTOR_CRITIC_LANDER: Tree = {
    "env.collector_env_num": 16,
    "env.norm_obs.use_norm": False,
    "policy.nstep": 6,
    "policy.collect.n_sample": 128,
    "policy.collect.noise_correlation": 0.95,
    "policy.learn.update_per_collect": 16,
    "policy.learn.batch_size": 256,
    "policy.eval.evaluator.eval_freq": 500,
}

Q_ACTOR_CRITIC_LEGS: Tree = {
    "policy.model.actor_head_hidden_size": 128,
    "policy.model.critic_head_hidden_size": 128,
    "policy.random_collect_size": 5000,
    "policy.collect.n_sample": 64,
    "policy.collect.overlap": True,
    "policy.collect.noise_correlation": 0.3,
    "policy.learn.update_per_collect": 16,
    "policy.learn.batch_size": 256,
    "policy.learn.actor_update_freq": 2,
    "policy.learn.target_theta": 0.01,
    "policy.other.replay_buffer.replay_buffer_size": 1_000_000,
    "policy.eval.evaluator.eval_freq": 5000,
}

Q_ACTOR_CRITIC_MUJOCO: dict[str, Tree] = {
    # The cheetah cannot fall, so there is no delayed penalty for n-step returns to propagate.
    env_id: {**Q_ACTOR_CRITIC_LEGS, "env.stop_value": goal, "policy.nstep": 1 if "Cheetah" in env_id else 3}
    for env_id, goal in MUJOCO.items()
}

# A fall's -100 would swamp every other reward, and teach the walker to stand still.
Q_ACTOR_CRITIC_WALKER: Tree = {
    **Q_ACTOR_CRITIC_LEGS,
    "env.rew_clip": True,
    "policy.learn.update_per_collect": 12,
}

Q_ACTOR_CRITIC_IMAGES: Tree = {
    "policy.model.encoder_hidden_size_list": [32, 64, 64, 128],
    "policy.model.share_encoder": True,
    "policy.other.replay_buffer.replay_buffer_size": 50_000,
}

Q_ACTOR_CRITIC_HINDSIGHT: Tree = {
    **HINDSIGHT,
    "policy.model.concat_obs": True,
    "policy.model.actor_head_hidden_size": 128,
    "policy.model.actor_head_layer_num": 2,
    "policy.model.critic_head_hidden_size": 128,
    "policy.model.critic_head_layer_num": 2,
    "policy.learn.discount_factor": 0.95,
    "policy.learn.batch_size": 256,
    "policy.learn.update_per_collect": 16,
    "policy.learn.actor_update_freq": 2,
    "policy.other.replay_buffer.replay_buffer_size": 1_000_000,
}

Q_ACTOR_CRITIC_SAMPLE_EFFICIENT: Tree = {
    **SAMPLE_EFFICIENT,
    "policy.model.actor_head_hidden_size": 128,
    "policy.model.critic_head_hidden_size": 128,
    "policy.nstep": 1,
    "policy.learn.actor_update_freq": 2,
    "policy.learn.target_theta": 0.01,
    "policy.other.replay_buffer.replay_buffer_size": 1_000_000,
}

# With one-step returns, a lander hovers for tens of thousands of steps before the reward for landing reaches it.
# Longer returns, or correlated noise beside these, slow down tasks with short episodes.
SAMPLE_EFFICIENT_CONTINUOUS: Tree = {
    "policy.nstep": 4,
    "policy.collect.noise_correlation": 0.0,
    "policy.collect.noise_hold": 16,
}

# An update takes four times as long as with the plain networks, which learn small tasks in as few steps.
SAMPLE_EFFICIENT_NETWORKS: Tree = {
    "policy.model.layer_norm": False,
    "policy.model.hyperspherical": True,
    "policy.model.n_atom": 101,
    "policy.model.actor_head_hidden_size": 64,
    "policy.nstep": 1,
    "policy.collect.noise_hold": 1,
}

# Critics must catch up with an actor that is good already, so they get many updates. Training afresh solves a small
# task in a few thousand steps, so a slower release would hold a weak policy back.
Q_ACTOR_CRITIC_FINE_TUNING: Tree = {
    "policy.fine_tuning.critic_steps": 600,
    "policy.fine_tuning.release_steps": 1000,
    "policy.fine_tuning.anchor_episodes": 2,
    "policy.random_collect_size": 256,
    "policy.collect.n_sample": 32,
    "policy.learn.update_per_collect": 96,
    "policy.learn.actor_update_freq": 4,
}

DETERMINISTIC_FINE_TUNING: Tree = {
    **Q_ACTOR_CRITIC_FINE_TUNING,
    "policy.collect.noise_sigma": 0.2,
    "policy.learn.learning_rate_actor": 1e-3,
    "policy.learn.saturation_weight": 0.0,
    "policy.learn.learning_rate_critic": 2e-3,
}

FINE_TUNING_NOISE: Tree = {"policy.collect.noise_correlation": 0.5, "policy.collect.noise_hold": 1}


def _warm_up(task: Task, _settings: Tree) -> Tree:
    """With many actions, a policy that starts early settles on the first thing that works, such as crawling."""
    return {"policy.random_collect_size": min(max(100 * task.action_shape**2, 200), 4000)}


_SAMPLE_EFFICIENT_RULES = [
    when("costly steps", then=Q_ACTOR_CRITIC_SAMPLE_EFFICIENT),
    when("costly steps", "continuous", "not hybrid", then=SAMPLE_EFFICIENT_CONTINUOUS),
    when("costly steps", "continuous", "not hybrid", then=_warm_up),
    when("costly steps", "larger networks", then=SAMPLE_EFFICIENT_NETWORKS),
    SINGLE_STEPS_FOR_HINDSIGHT,
]


def _deterministic(pendulum: Tree, lander: Tree) -> Presets:
    """The presets of DDPG and TD3, which differ on two envs."""
    lander = {**Q_ACTOR_CRITIC_LANDER, **UNSATURATED, "policy.collect.noise_sigma": 0.4, **lander}
    envs = {
        "Pendulum-v1": {**PENDULUM, **UNSATURATED, **pendulum},
        "LunarLanderContinuous-v3": lander,
        "BipedalWalker-v3": Q_ACTOR_CRITIC_WALKER,
        **Q_ACTOR_CRITIC_MUJOCO,
    }
    rules = [
        when("continuous", then=DRIFTING_NOISE),
        when("hindsight", then=Q_ACTOR_CRITIC_HINDSIGHT),
        when("images", then=Q_ACTOR_CRITIC_IMAGES),
        *LIGHT_PATH,
        when("unknown", "continuous", then={**LASTING_EXPLORATION, **UNSATURATED}),
        SHORT_EPISODES,
        WIDE_BOUNDS,
        *_SAMPLE_EFFICIENT_RULES,
        *on_envs(envs),
        when("fine-tuning", then=DETERMINISTIC_FINE_TUNING),
        when("fine-tuning", "continuous", then=FINE_TUNING_NOISE),
    ]
    return Presets({**Q_ACTOR_CRITIC, "policy.collect.noise_sigma": 0.2}, rules=rules)


DDPG = _deterministic(
    # With a higher actor learning rate and less noise, DDPG gets stuck at a return near -400 on one seed in six.
    pendulum={
        "policy.collect.noise_sigma": 0.4,
        "policy.learn.learning_rate_actor": 3e-4,
        "policy.learn.discount_factor": 0.98,
    },
    lander={},
)

TD3 = _deterministic(
    pendulum={},
    lander={
        "policy.learn.discount_factor": 0.995,
        "policy.learn.learning_rate_actor": 2e-3,
        "policy.learn.learning_rate_critic": 2e-3,
    },
)

_LOWER_SAC_RATES = {f"policy.learn.learning_rate_{part}": 1e-3 for part in ("q", "policy", "alpha")}

# With small networks and squared errors, an ant learns nothing but to stand still.
WIDE_SAC: Tree = {
    **_LOWER_SAC_RATES,
    "policy.model.actor_head_hidden_size": 128,
    "policy.model.critic_head_hidden_size": 128,
    "policy.model.n_atom": 51,
    "policy.random_collect_size": 5000,
    "policy.learn.batch_size": 256,
    "policy.learn.actor_update_freq": 2,
    "policy.learn.target_theta": 0.01,
}

# While all actions look alike, a tuned temperature would fall until the actor stops exploring.
# With a higher one, the entropy of lingering is worth as much as a goal that ends the episode.
_SAC_HINDSIGHT: Tree = {
    **Q_ACTOR_CRITIC_HINDSIGHT,
    "policy.learn.learning_rate_q": 1e-3,
    "policy.learn.learning_rate_policy": 1e-3,
    "policy.learn.auto_alpha": False,
    "policy.learn.alpha": 0.002,
}

# With held noise, two-step returns and a faster actor, HalfCheetah stalled at a return near 1,500.
_SLOW_SAC_ACTOR: Tree = {"policy.learn.learning_rate_policy": 3e-4, "policy.learn.learning_rate_alpha": 3e-4}

_SAC_FINE_TUNING: Tree = {
    **Q_ACTOR_CRITIC_FINE_TUNING,
    "policy.learn.learning_rate_policy": 1e-3,
    "policy.learn.learning_rate_q": 2e-3,
    "policy.learn.target_entropy": None,
}

_SAC_ENVS: dict[str, Tree] = {
    "CartPole-v1": {},
    "Pendulum-v1": PENDULUM,
    "LunarLanderContinuous-v3": {**Q_ACTOR_CRITIC_LANDER, "policy.learn.target_entropy": 0.0},
    "BipedalWalker-v3": {**Q_ACTOR_CRITIC_WALKER, **_LOWER_SAC_RATES},
    **{env_id: {**settings, **_LOWER_SAC_RATES} for env_id, settings in Q_ACTOR_CRITIC_MUJOCO.items()},
    # With the default entropy, a hopper can keep a gait that ends in a fall for a million steps.
    "Hopper-v5": {**Q_ACTOR_CRITIC_MUJOCO["Hopper-v5"], **_LOWER_SAC_RATES, "policy.learn.target_entropy": 0.0},
}

SAC = Presets(
    {
        **Q_ACTOR_CRITIC,
        "policy.learn.learning_rate_q": 2e-3,
        "policy.learn.learning_rate_policy": 2e-3,
        "policy.learn.learning_rate_alpha": 2e-3,
        "policy.learn.alpha": 0.02,
    },
    rules=[
        # Early on the actor is nearly uniform, and n-step returns would keep valuing that behaviour.
        when("discrete", then={"policy.nstep": 1}),
        when("continuous", then=DRIFTING_NOISE),
        when("hindsight", then=_SAC_HINDSIGHT),
        when("images", then=Q_ACTOR_CRITIC_IMAGES),
        *LIGHT_PATH,
        when("tiny images", then={"policy.model.encoder_hidden_size_list": [16, 128]}),
        when("atari", then=RARE_EVALUATIONS),
        when("unknown", "continuous", then=LASTING_EXPLORATION),
        when("unknown", "larger networks", "cheap steps", then=WIDE_SAC),
        # A held push topples a walker, which then learns that only standing still is safe.
        when("unknown", "larger networks", "cheap steps", then={"policy.collect.hold_after_warm_up": False}),
        SHORT_EPISODES,
        WIDE_BOUNDS,
        *_SAMPLE_EFFICIENT_RULES,
        when("costly steps", then={**_LOWER_SAC_RATES, "policy.learn.alpha": 0.01}),
        when("costly steps", "continuous", "not hybrid", then={"policy.learn.target_entropy_per_action": -0.5}),
        when("costly steps", "larger networks", then=_SLOW_SAC_ACTOR),
        when("unknown", "cost limit", then={"policy.learn.lr_scheduler": (1000, 0.25)}),  # or the cost keeps swinging
        *on_envs(_SAC_ENVS),
        when("fine-tuning", then=_SAC_FINE_TUNING),
        when("fine-tuning", "continuous", then=FINE_TUNING_NOISE),
    ],
)
