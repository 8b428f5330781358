"""Fine-tuning a policy from medium data, beside training afresh: env steps until solved, and the deepest dip.

Scores are 0 for random play and 100 for the expert.
"""

import math
from functools import partial

import ding_like
from benchmarks.learning.peer import TEST_SEED
from benchmarks.offline.data import dataset, normalized
from benchmarks.runner import Case, Figures

SEEDS = 3
# The offline agent's updates. A weak policy has had few.
STARTS = {"good": 20_000, "weak": 1000}
MOST_STEPS = 400_000
EPISODES = 30  # that follow each evaluation of a fine-tuned agent. They start alike, so that a dip is no mere luck
# The online agent, and the env steps between evaluations in both runs.
TASKS = {"Pendulum-v1": ("SAC", 500), "LunarLander-v3": ("DQN", 4000), "LunarLanderContinuous-v3": ("SAC", 2000)}


def fine_tune(env_id: str, offline_steps: int, seed: int, steps: int, cfg: dict[str, float]) -> Figures:
    offline = ding_like.ReBRACAgent(dataset(env_id, "medium"), env_id=env_id, seed=seed, exp_name="offline")
    offline.train(offline_steps)
    agent_class, start = ding_like.supported_algo[TASKS[env_id][0]], offline.save("offline.pth.tar")
    agent = agent_class(env_id, seed=seed, exp_name="tuned", cfg=evaluations(env_id) | cfg, policy_state_dict=start)
    scores = []

    def score(row: dict[str, float]) -> None:
        if "eval_return" in row:
            played = agent.batch_evaluate(EPISODES, EPISODES, seed=TEST_SEED)
            scores.append(math.floor(normalized(env_id, played.eval_value)))

    tuned = agent.train(steps, callbacks=[score])
    figures = {"tuned": tuned.env_step if tuned.solved else None}
    return figures | {"start": scores[0], "lowest": min(scores), "scores": scores}


def evaluations(env_id: str) -> dict[str, float]:
    return {"policy.eval.evaluator.eval_env_steps": TASKS[env_id][1]}


def measure(env_id: str, offline_steps: int, seed: int) -> Figures:
    agent = ding_like.supported_algo[TASKS[env_id][0]](env_id, seed=seed, exp_name="afresh", cfg=evaluations(env_id))
    afresh = agent.train(MOST_STEPS)
    tuned = fine_tune(env_id, offline_steps, seed, MOST_STEPS, {})
    return {"afresh": afresh.env_step if afresh.solved else None} | tuned


def without_a_stop(seed: int) -> Figures:
    """A good start is solved at its first evaluation, before it could dip."""
    return fine_tune("LunarLanderContinuous-v3", STARTS["good"], seed, 16_000, {"env.stop_value": math.inf})


def cases() -> list[Case]:
    until_solved = [
        Case(f"{env_id}, {algorithm}, {start} start", partial(measure, env_id, steps), range(SEEDS))
        for env_id, (algorithm, _) in TASKS.items()
        for start, steps in STARTS.items()
    ]
    return [*until_solved, Case("LunarLanderContinuous-v3, SAC, good start, no stop", without_a_stop, range(SEEDS))]


def quick() -> list[Case]:
    return [Case("Pendulum-v1, SAC, weak start", partial(measure, "Pendulum-v1", STARTS["weak"]))]
