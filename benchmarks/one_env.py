"""What an env instance costs beside its id, in CPU time: steps a second on CartPole, and solving the landers.

Each run has a new process on one core, and the time of training alone counts. Needs Linux.
"""

import argparse
import json
import math
import os
import tempfile
import time
from typing import Any

from machine import RESULTS, describe, on_one_core

LANDERS = {"PPOF": "LunarLander-v3", "DQN": "LunarLander-v3", "SAC": "LunarLanderContinuous-v3"}
FORMS = ("id", "instance")
TIMED_STEPS = 200_000
MOST_STEPS = 1_000_000


def run(algorithm: str, env_id: str, form: str, seed: int) -> dict[str, Any]:
    import gymnasium as gym

    import ding_like

    env = {"env_id": env_id} if form == "id" else {"env": gym.make(env_id)}
    is_timed = env_id == "CartPole-v1"
    with tempfile.TemporaryDirectory() as folder:
        cfg = {"env.stop_value": math.inf} if is_timed else {}
        agent = ding_like.supported_algo[algorithm](**env, seed=seed, exp_name=folder, cfg=cfg)
        began = time.process_time()
        result = agent.train(TIMED_STEPS if is_timed else MOST_STEPS)
        return {"solved": result.solved, "env_steps": result.env_step, "cpu_seconds": time.process_time() - began}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", nargs="+", choices=["CartPole", *LANDERS], default=["CartPole", *LANDERS])
    parser.add_argument("--forms", nargs="+", choices=FORMS, default=FORMS)
    parser.add_argument("--seeds", nargs="+", type=int, default=[11, 12, 13])
    parser.add_argument("--core", type=int, default=max(os.sched_getaffinity(0)))
    parser.add_argument("--child", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.child:
        print(json.dumps(run(*json.loads(arguments.child))))
        return

    path = RESULTS / "one_env.json"
    results = json.loads(path.read_bytes())["results"] if path.is_file() else {}
    for task in arguments.tasks:  # the others keep their figures
        algorithm, env_id = (task, LANDERS[task]) if task in LANDERS else ("PPOF", "CartPole-v1")
        for form in arguments.forms:
            name = f"{algorithm} on {env_id}, {form}"
            results[name] = {}
            for seed in arguments.seeds:
                _, result = on_one_core(
                    arguments.core, __file__, "--child", json.dumps([algorithm, env_id, form, seed])
                )
                results[name][seed] = result
                steps, seconds = result["env_steps"], result["cpu_seconds"]
                outcome = "solved in" if result["solved"] else "ran"
                print(
                    f"{name}, seed {seed}: {outcome} {steps:,} steps, {seconds:.1f} s, {steps / seconds:,.0f} a second"
                )
            path.write_text(json.dumps({"machine": describe(), "results": results}, indent=1) + "\n")


if __name__ == "__main__":
    main()
