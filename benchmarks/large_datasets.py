"""What large datasets cost: starting an offline agent on one, and writing one of many short episodes.

Needs Linux, and 3 GB of memory. Times are medians of three new processes on one core.
"""

import contextlib
import json
import os
import statistics
import sys
import tempfile
import time

from machine import RESULTS, describe, on_one_core

PARTS = ("BC", "CQL", "IQL", "MOPO", "TD3BC", "collecting")


def offline_start(algorithm: str) -> dict[str, float]:
    """From arrays in memory, of Hopper's sizes, to the first gradient step."""
    import numpy as np

    import ding_like
    from ding_like.learn.learner import Learner

    class Started(BaseException):
        pass

    def stop(*_: object) -> None:
        raise Started

    rows = 10_000_000
    rng = np.random.default_rng(0)
    obs = rng.standard_normal((rows + 1, 11), np.float32)
    data = {"obs": obs[:-1], "next_obs": obs[1:], "action": rng.random((rows, 3), np.float32)}
    data |= {"reward": rng.random(rows, np.float32), "terminated": np.zeros(rows, bool)}
    data["truncated"] = np.arange(rows) % 1000 == 999
    agent_class = getattr(ding_like, f"{algorithm}Agent")
    Learner.step = stop
    began = time.process_time()
    with tempfile.TemporaryDirectory() as folder, contextlib.suppress(Started):
        agent_class(data, exp_name=folder).train()
    return {f"CPU seconds to start {algorithm} on ten million rows": time.process_time() - began}


def short_episodes() -> dict[str, float]:
    import gymnasium as gym

    import ding_like

    rows = 20_000
    agent = ding_like.DQNAgent(env=lambda: gym.make("CartPole-v1", max_episode_steps=1))
    with tempfile.TemporaryDirectory() as folder:
        began = time.process_time()
        agent.collect_data(save_data_path=folder, n_sample=rows)
        return {
            "microseconds a row of collect_data, in episodes of one step": (time.process_time() - began) / rows * 1e6
        }


def main() -> None:
    results = {}
    for part in PARTS:
        runs = [on_one_core(max(os.sched_getaffinity(0)), __file__, part)[1] for _ in range(3)]
        for name in runs[0]:
            results[name] = round(statistics.median(run[name] for run in runs), 1)
            print(f"{results[name]:8} {name}", flush=True)
    (RESULTS / "large_datasets.json").write_text(json.dumps({**describe(), "results": results}, indent=1) + "\n")


if __name__ == "__main__":
    if sys.argv[1:]:
        print(json.dumps(short_episodes() if sys.argv[1] == "collecting" else offline_start(sys.argv[1])))
    else:
        main()
