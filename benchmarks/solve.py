"""Seconds from starting Python to a policy that solves the task, with each agent's preset and nothing else.

Needs Linux; the group `peers` needs the `bench` extra, and InvertedPendulum and the group `hard` need `mujoco`.
Each run has one core. Finished runs are kept in --runs and skipped, so delete those that you want again.
"""

import argparse
import json
import os
import queue
import statistics
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from machine import RESULTS, ROOT, describe, on_one_core
from solve_report import median_seconds, report
from solvers import solve_ours, solve_peer
from tasks import TASKS, Task

PATIENCE_WITH_PEERS = 12  # times our median
PEER_EVALUATION_STEPS = 10_000  # at least, so that evaluating is a small part of a peer's time


def finished(folder: Path, task: Task) -> list[dict[str, Any]]:
    return [json.loads(path.read_bytes()) for path in sorted((folder / task.name).glob("*.json"))]


def peer_arguments(folder: Path, task: Task) -> list[Any]:
    rival = task.rival_task
    if len(runs := finished(folder, rival)) < rival.seeds:
        raise SystemExit(f"A peer's time limit follows from our median. Run {rival.name} first.")
    ours = statistics.median(run["env_steps"] / (len(run["curve"]) - 1) for run in runs)
    return [PATIENCE_WITH_PEERS * median_seconds(runs), runs[0]["cfg"], max(int(ours), PEER_EVALUATION_STEPS)]


def run_task(task: Task, folder: Path, cores: "queue.Queue[int]", machine: dict[str, Any]) -> None:
    """A task's seeds run in turn and share a compile cache, which is empty for the first."""
    core = cores.get()
    try:
        with tempfile.TemporaryDirectory() as cache:
            for seed in range(task.seeds):
                if (path := folder / task.name / f"{seed}.json").is_file():
                    continue
                job = json.dumps([task.name, seed, *(peer_arguments(folder, task) if task.rival else [])])
                cold = not os.listdir(cache)
                began, run = on_one_core(core, __file__, "--child", job, DING_LIKE_CACHE=cache)
                run |= {"seed": seed, "seconds": run.pop("ended") - began, "empty_cache": cold, "machine": machine}
                run["solved"] = run["stopped"] and run["score"] >= task.threshold
                path.parent.mkdir(parents=True, exist_ok=True)
                path.with_suffix(".part").write_text(json.dumps(run))
                path.with_suffix(".part").replace(path)
                outcome = f"{run['seconds']:.1f} s, {run['env_steps']:,} steps, score {run['score']:.4g}"
                print(f"{task.name}, seed {seed}: {'solved' if run['solved'] else 'FAILED'}, {outcome}", flush=True)
    finally:
        cores.put(core)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for option, field in (("--groups", "group"), ("--agents", "agent"), ("--envs", "env_id")):
        known = list(dict.fromkeys(getattr(task, field) for task in TASKS))
        parser.add_argument(option, nargs="+", choices=known, default=known)
    parser.add_argument("--cores", nargs="+", type=int, default=sorted(os.sched_getaffinity(0)))
    parser.add_argument("--runs", type=Path, default=ROOT / "runs" / "solve", help="folder of finished runs")
    parser.add_argument("--out", type=Path, default=RESULTS, help="folder for solve.json, solve.md and solve.png")
    parser.add_argument("--report-only", action="store_true", help="start no run")
    parser.add_argument("--child", type=json.loads, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.child:
        name, *rest = arguments.child
        (task,) = (task for task in TASKS if task.name == name)
        print("\n" + json.dumps((solve_peer if task.rival else solve_ours)(task, *rest)))
        return

    chosen = [task for task in TASKS if task.group in arguments.groups and not arguments.report_only]
    chosen = [task for task in chosen if task.agent in arguments.agents and task.env_id in arguments.envs]
    cores: queue.Queue[int] = queue.Queue()
    for core in arguments.cores:
        cores.put(core)
    machine = describe()
    for stage in ([task for task in chosen if not task.rival], [task for task in chosen if task.rival]):
        with ThreadPoolExecutor(len(arguments.cores)) as pool:
            list(pool.map(lambda task: run_task(task, arguments.runs, cores, machine), stage))
    report({task: runs for task in TASKS if (runs := finished(arguments.runs, task))}, arguments.out)


if __name__ == "__main__":
    main()
