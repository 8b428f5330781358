"""Fine-tuning ReBRAC's policy from medium data, beside training afresh: env steps until solved, and the deepest dip.

Needs Linux. It uses the datasets of offline.py, in --runs. Runs that --out already holds are skipped.
"""

import argparse
import json
import math
import os
import tempfile
from pathlib import Path
from typing import Any

from machine import RESULTS, ROOT, add_run, on_one_core, read_results

SEEDS = 3
OFFLINE_STEPS = 20_000
MOST_STEPS = 400_000
EPISODES = 30  # of a fine-tuned agent's evaluation, so that a dip is no mere luck
# The online agent, and the env steps between evaluations in both runs.
TASKS = {"Pendulum-v1": ("SAC", 500), "LunarLander-v3": ("DQN", 4000), "LunarLanderContinuous-v3": ("SAC", 2000)}


def run(env_id: str, seed: int, runs: Path) -> dict[str, Any]:
    from offline_data import make_datasets

    import ding_like

    returns = make_datasets(env_id, runs / env_id)
    algorithm, interval = TASKS[env_id]
    agent_class = ding_like.supported_algo[algorithm]
    cfg = {"policy.eval.evaluator.eval_env_steps": interval}
    with tempfile.TemporaryDirectory() as folder:
        afresh = agent_class(env_id, seed=seed, exp_name=f"{folder}/afresh", cfg=cfg).train(MOST_STEPS)
        offline = ding_like.ReBRACAgent(runs / env_id / "medium.npz", env_id=env_id, seed=seed, exp_name=f"{folder}/a")
        offline.train(OFFLINE_STEPS)
        cfg["env.n_evaluator_episode"] = EPISODES
        start = offline.save(f"{folder}/offline.pth.tar")
        agent = agent_class(env_id, seed=seed, exp_name=f"{folder}/tuned", cfg=cfg, policy_state_dict=start)
        tuned = agent.train(MOST_STEPS)
        curve = [row["eval_return"] for row in agent.run_folder.rows() if "eval_return" in row]
    low, span = returns["random"], returns["expert"] - returns["random"]
    scores = [math.floor(100 * (each - low) / span) for each in curve]
    steps = {name: each.env_step if each.solved else None for name, each in (("afresh", afresh), ("tuned", tuned))}
    return steps | {"start": scores[0], "lowest": min(scores), "scores": scores}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--core", type=int, default=min(os.sched_getaffinity(0)))
    parser.add_argument("--runs", type=Path, default=ROOT / "runs" / "offline")
    parser.add_argument("--out", type=Path, default=RESULTS / "fine_tuning.json")
    parser.add_argument("--child", nargs=2, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.child:
        print(json.dumps(run(args.child[0], int(args.child[1]), args.runs)))
        return

    print("| Env | Steps afresh | Fine-tuned | Score at the start | Lowest |\n|---|---|---|---|---|")
    for env_id, (algorithm, _) in TASKS.items():
        for seed in range(len(read_results(args.out).get("runs", {}).get(env_id, [])), SEEDS):
            child = "--child", env_id, str(seed), "--runs", str(args.runs)
            add_run(args.out, "runs", env_id, on_one_core(args.core, __file__, *child)[1])
        runs = read_results(args.out)["runs"][env_id]
        keys = ("afresh", "tuned", "start", "lowest")
        cells = ("; ".join("unsolved" if each[key] is None else f"{each[key]:,}" for each in runs) for key in keys)
        print(f"| {env_id}, {algorithm} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
