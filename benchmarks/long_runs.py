"""What long runs cost: memory over time, the share of time that saving takes, and a second run beside the first.

Needs Linux and two idle cores.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import gymnasium as gym
import psutil
from machine import RESULTS, describe, on_one_core

ENDLESS = {"stop_value": float("inf")}


class Gauged(gym.Wrapper):
    """Notes the memory of the process and its children once a second."""

    samples: list[float] = []
    last = 0.0

    def reset(self, **options):
        if time.monotonic() - Gauged.last > 1:
            Gauged.last, own = time.monotonic(), psutil.Process()
            # Without the pages of files, which the system may drop at any time, and so hide a leak.
            used = [each.memory_info() for each in (own, *own.children())]
            self.samples.append(sum(each.rss - each.shared for each in used) / 2**20)
        return self.env.reset(**options)


def memory(what: str, folder: str) -> dict[str, float]:
    import ding_like

    kind, env_id, policy = ding_like.PPOF, "Pendulum-v1" if what == "collect_data" else "CartPole-v1", {}
    if what == "DQN":  # full early, so that any growth is a leak
        kind, policy = ding_like.DQNAgent, {"other": {"replay_buffer": {"replay_buffer_size": 50_000}}}
    agent = kind(env=lambda: Gauged(gym.make(env_id)), exp_name=folder, cfg={"env": ENDLESS, "policy": policy})
    if what == "deploy":
        name = "200 filmed episodes"
        agent.deploy(True, True, seed=list(range(200)))
    elif what == "collect_data":
        name = "collect_data of ten million transitions"
        agent.collect_data(64, n_sample=10_000_000)
    else:
        name = f"a million steps of {what}"
        agent.train(1_000_000)
    samples = Gauged.samples
    return {f"MB a quarter into {name}": samples[len(samples) // 4], f"MB at the end of {name}": samples[-1]}


def saving(what: str, folder: str) -> dict[str, float]:
    """Default intervals, with every write counted: snapshots, replay files, periodic, best and final checkpoints."""
    import ding_like
    from ding_like.training.store import RunStore

    spent = [0.0]

    def timed(method):
        def call(*arguments, **options):
            began = time.perf_counter()
            method(*arguments, **options)
            spent[0] += time.perf_counter() - began

        return call

    for method in ("snapshot", "save_periodic", "save_final"):
        setattr(RunStore, method, timed(getattr(RunStore, method)))
    policy = {"priority": what == "prioritised", "other": {"replay_buffer": {"replay_buffer_size": 1_000_000}}}
    cfg = {} if what == "default" else {"env": ENDLESS, "policy": policy}
    agent, began = ding_like.DQNAgent("LunarLander-v3", exp_name=folder, cfg=cfg), time.perf_counter()
    agent.train(1_200_000)
    name = "a default DQN run" if what == "default" else f"DQN with a {what} buffer of a million"
    megabytes = sum(path.stat().st_size for path in Path(folder).rglob("*")) / 2**20
    return {
        f"% of time saving, {name}": 100 * spent[0] / (time.perf_counter() - began),
        f"MB on disk, {name}": megabytes,
    }


def speed(_: str, folder: str) -> float:
    import ding_like

    agent = ding_like.SACAgent("Pendulum-v1", exp_name=folder, cfg={"env": ENDLESS})
    before, began = agent.train(5000).env_step, time.perf_counter()
    return (agent.train(max_seconds=10).env_step - before) / (time.perf_counter() - began)


def neighbours() -> dict[str, float]:
    """Neither pinned nor told how many threads to use."""

    def together(runs: int) -> float:
        command = [sys.executable, __file__, "--child", "speed", ""]
        started = [subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) for _ in range(runs)]
        return min(json.loads(process.communicate()[0]) for process in started)

    ratios = [together(2) / together(1) for _ in range(3)]
    return {"speed of the slower of two SAC runs, over that of one alone": statistics.median(ratios)}


CHILDREN: dict[str, Any] = {"memory": memory, "saving": saving, "speed": speed}
CASES = {"memory": ("PPOF", "DQN", "deploy", "collect_data"), "saving": ("default", "uniform", "prioritised")}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=[*CASES, "neighbours"], default=[*CASES, "neighbours"])
    parser.add_argument("--child", nargs=2, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.child:
        with tempfile.TemporaryDirectory() as folder:
            print(json.dumps(CHILDREN[arguments.child[0]](arguments.child[1], folder)))
        return
    path, core = RESULTS / "long_runs.json", min(os.sched_getaffinity(0))
    stored = json.loads(path.read_bytes()) if path.is_file() else {}
    for part in arguments.parts:
        stored[part] = {**describe(), "results": (results := {})}
        for case in CASES.get(part, [None]):
            found = on_one_core(core, __file__, "--child", part, case)[1] if case else neighbours()
            for name, value in found.items():
                results[name] = round(value, 2)
                print(f"{results[name]:8} {name}", flush=True)
        path.write_text(json.dumps(stored, indent=1) + "\n")


if __name__ == "__main__":
    main()
