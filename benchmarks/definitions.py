"""The same SAC definition here and in Stable-Baselines3: the score after its steps, and the seconds that they took.

Needs Linux and the `bench` extra. The libraries take turns on one core, each in a new process.
"""

import argparse
import json
import os
import statistics
import tempfile
import time
from itertools import product
from typing import Any

from machine import RESULTS, describe, on_one_core

SEEDS, EPISODES = 3, 50
# RL Zoo's settings for this env.
_CAR = {"learning_rate": 3e-4, "buffer_size": 50_000, "batch_size": 512, "ent_coef": 0.1, "gamma": 0.9999, "tau": 0.01}
_CAR |= {"train_freq": 32, "gradient_steps": 32, "learning_starts": 0, "use_sde": True}
_CAR |= {"policy_kwargs": {"log_std_init": -3.67, "net_arch": [64, 64]}}
# For each env: the fields, the steps and who takes part.
TASKS = {
    "Pendulum-v1": ({"learning_rate": 1e-3}, 20_000, ("ding_like", "stable-baselines3")),
    "MountainCarContinuous-v0": (_CAR, 50_000, ("ding_like",)),
}


def score(model: Any, env: Any) -> float:
    total = 0.0
    for episode in range(EPISODES):
        obs, ends = env.reset(seed=10_000 + episode)[0], ()
        while not any(ends):
            obs, reward, *ends, _ = env.step(model.predict(obs, deterministic=True)[0])
            total += float(reward)
    return total / EPISODES


def child(library: str, env_id: str, seed: int) -> dict[str, float]:
    import gymnasium as gym

    from ding_like.spec import SACAgent

    fields, steps, _ = TASKS[env_id]
    with tempfile.TemporaryDirectory() as folder:
        definition = SACAgent(type="SAC", policy="MlpPolicy", save_location=folder, seed=seed, **fields)
        env = gym.make(env_id)
        if library == "ding_like":
            model = definition.get_agent(env)
        else:
            from stable_baselines3 import SAC

            model = SAC(env=env, **definition.get_additional_kwargs())
        began = time.perf_counter()
        model.learn(steps)
        return {"seconds": round(time.perf_counter() - began, 1), "score": round(score(model, gym.make(env_id)), 1)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--child", type=json.loads, help=argparse.SUPPRESS)
    if job := parser.parse_args().child:
        print("\n" + json.dumps(child(*job)))
        return
    results, core = {}, min(os.sched_getaffinity(0))
    for env_id, (_, _, libraries) in TASKS.items():
        runs = results[env_id] = {library: [] for library in libraries}
        for seed, library in product(range(SEEDS), libraries):
            runs[library].append(on_one_core(core, __file__, "--child", json.dumps([library, env_id, seed]))[1])
        for library, own in runs.items():
            seconds = statistics.median(run["seconds"] for run in own)
            print(f"{env_id}, {library}: {[run['score'] for run in own]}, {seconds} s", flush=True)
    (RESULTS / "definitions.json").write_text(json.dumps({**describe(), "results": results}, indent=1) + "\n")


if __name__ == "__main__":
    main()
