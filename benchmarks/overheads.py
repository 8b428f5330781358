"""What ding_like costs beside learning: import time, compile time, memory, and the size of the replay buffer.

Needs Linux. Times are medians of three new processes on one core.
"""

import json
import os
import statistics
import sys
import tempfile
import time

from machine import RESULTS, describe, on_one_core, peak_megabytes
from workloads import WORKS, our_cfg, training_loop


def start() -> dict[str, float]:
    import gymnasium  # noqa: F401
    import torch  # noqa: F401

    began = time.perf_counter()
    from ding_like.bonus import PPOF

    PPOF("LunarLander-v3")
    return {"seconds to import and build an agent, after torch and gymnasium": time.perf_counter() - began}


def memory(algorithm: str) -> dict[str, float]:
    import torch  # noqa: F401

    before = peak_megabytes()
    import ding_like

    with tempfile.TemporaryDirectory() as folder:
        ding_like.supported_algo[algorithm](
            "LunarLander-v3", exp_name=folder, cfg={"policy": {"compile": False}}
        ).train()
    return {f"peak MB above importing torch, whole eager {algorithm} run on LunarLander": peak_megabytes() - before}


def compiling() -> dict[str, float]:
    """What ``compile=True`` adds to a run that is too short to gain from it."""
    import ding_like

    def seconds(compile: bool, width: int = 64) -> float:
        cfg = our_cfg(WORKS["SAC 64"], compile)
        cfg["policy"]["model"]["critic_head_hidden_size"] = width
        with tempfile.TemporaryDirectory() as folder:
            began = time.perf_counter()
            ding_like.SACAgent("Pendulum-v1", exp_name=folder, cfg=cfg).train(260)
            return time.perf_counter() - began

    seconds(False)  # imports
    eager = seconds(False)
    cases = {"an empty cache": seconds(True), "a new model": seconds(True, 48), "a cached model": seconds(True)}
    return {f"seconds to compile SAC with {case}": value - eager for case, value in cases.items()}


def replay_size() -> dict[str, float]:
    import numpy as np

    import ding_like
    from ding_like.data.batch import Rollout
    from ding_like.policy.state import stateless

    def microseconds(stored: int) -> float:
        cfg = our_cfg(WORKS["DQN 64"], True)
        cfg["policy"]["other"]["replay_buffer"]["replay_buffer_size"] = stored
        with training_loop(ding_like.DQNAgent("LunarLander-v3", cfg=cfg), 1) as loop:
            some = loop.collector.collect(stateless(lambda obs: np.random.randint(4, size=len(obs))), 1000)
            loop.replay.add(Rollout.joined([some] * (stored // 1000)))
            for _ in range(200):
                loop.collect()
                loop.learn()
            began = time.perf_counter()
            for _ in range(2000):
                loop.collect()
                loop.learn()
            return (time.perf_counter() - began) / (2000 * WORKS["DQN 64"].steps_per_cycle) * 1e6

    return {f"microseconds a DQN step with {stored:,} stored": microseconds(stored) for stored in (1000, 1_000_000)}


PARTS = {
    "start": start,
    "PPOF": lambda: memory("PPOF"),
    "DQN": lambda: memory("DQN"),
    "compiling": compiling,
    "replay": replay_size,
}


def main() -> None:
    results = {}
    for part in PARTS:
        runs = []
        for _ in range(1 if part in ("PPOF", "DQN") else 3):  # a seed fixes what a run allocates
            with tempfile.TemporaryDirectory() as cache:
                runs.append(on_one_core(max(os.sched_getaffinity(0)), __file__, part, DING_LIKE_CACHE=cache)[1])
        for name in runs[0]:
            results[name] = round(statistics.median(run[name] for run in runs), 2)
            print(f"{results[name]:8} {name}", flush=True)
    (RESULTS / "overheads.json").write_text(json.dumps({**describe(), "results": results}, indent=1) + "\n")


if __name__ == "__main__":
    print(json.dumps(PARTS[sys.argv[1]]())) if sys.argv[1:] else main()
