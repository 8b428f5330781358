"""TD3+BC, IQL and CQL beside d3rlpy's, with the papers' settings, on the medium Pendulum data of ``offline.py``.

Needs Linux. d3rlpy pins its own Gymnasium, so it lives in another virtual environment: pass that one's Python.
The libraries take turns on one core, each in a new process.
"""

import argparse
import json
import os
import statistics
import tempfile
import time
from collections.abc import Callable
from importlib.metadata import version
from itertools import product
from pathlib import Path
from typing import Any

from machine import RESULTS, ROOT, describe, on_one_core

ENV_ID, EPISODES, BATCH, WARM_UP = "Pendulum-v1", 50, 256, 250
# By width. The wide runs are for speed alone.
UPDATES = {64: {"TD3BC": 5000, "IQL": 5000, "CQL": 5000}, 256: {"TD3BC": 1250, "IQL": 1250, "CQL": 500}}
SEEDS = {64: 10, 256: 3}
AS_IN_D3RLPY = {"CQL": {"alpha": 1.0, "greedy_backup": True}, "TD3BC": {"delay_target_update": True}}

Act = Callable[[Any], Any]


def ours(file: str, algorithm: str, width: int, seed: int, marks: dict[int, float]) -> Act:
    import ding_like

    last = UPDATES[width][algorithm]
    policy = {"model": {"actor_head_hidden_size": width, "critic_head_hidden_size": width}}
    policy["eval"] = {"evaluator": {"eval_freq": 10**6}}
    policy["learn"] = AS_IN_D3RLPY.get(algorithm, {})
    cfg = {"preset": False, "env": {"act_scale": True, "norm_obs": {"use_norm": True}}, "policy": policy}
    with tempfile.TemporaryDirectory() as folder:
        agent = getattr(ding_like, f"{algorithm}Agent")(file, env_id=ENV_ID, seed=seed, exp_name=folder, cfg=cfg)
        # One step more, so that the last evaluation is not timed.
        agent.train(last + 1, n_iter_log_show=WARM_UP, callbacks=[lambda row: mark(marks, row["train_iter"])])
    return agent.test_policies["main"]


def theirs(file: str, algorithm: str, width: int, seed: int, marks: dict[int, float]) -> Act:
    import d3rlpy
    import numpy as np

    d3rlpy.seed(seed)
    data, encoder = np.load(file), d3rlpy.models.VectorEncoderFactory([width, width])
    columns = (data[name] for name in ("obs", "action", "reward", "terminated"))
    dataset = d3rlpy.dataset.MDPDataset(*columns, timeouts=data["truncated"])
    shared = {"actor_encoder_factory": encoder, "critic_encoder_factory": encoder, "batch_size": BATCH}
    shared["observation_scaler"] = d3rlpy.preprocessing.StandardObservationScaler()
    shared["action_scaler"] = d3rlpy.preprocessing.MinMaxActionScaler(np.array([-2.0]), np.array([2.0]))
    kind, own = {
        "TD3BC": (d3rlpy.algos.TD3PlusBCConfig, {}),
        "IQL": (d3rlpy.algos.IQLConfig, {"value_encoder_factory": encoder}),
        "CQL": (d3rlpy.algos.CQLConfig, {"alpha_learning_rate": 0}),
    }[algorithm]
    algo, last = kind(**shared, **own).create("cpu:0"), UPDATES[width][algorithm] + 1
    quiet = {"logger_adapter": d3rlpy.logging.NoopAdapterFactory(), "show_progress": False}
    algo.fit(dataset, last, last, callback=lambda algo, *_: mark(marks, algo.grad_step), **quiet)
    return algo.predict


def mark(marks: dict[int, float], updates: int) -> None:
    marks[updates] = time.perf_counter()


def score(act: Act) -> float:
    import gymnasium as gym
    import numpy as np

    envs = [gym.make(ENV_ID) for _ in range(EPISODES)]
    obs, total = [env.reset(seed=10_000 + number)[0] for number, env in enumerate(envs)], 0.0
    for _ in range(envs[0].spec.max_episode_steps):
        obs, rewards, *_ = zip(*(env.step(a) for env, a in zip(envs, act(np.array(obs)), strict=True)), strict=True)
        total += sum(rewards)
    return float(total / EPISODES)


def child(library: str, file: str, algorithm: str, width: int, seed: int) -> dict[str, Any]:
    marks, last = {}, UPDATES[width][algorithm]
    act = (ours if library == "ding_like" else theirs)(file, algorithm, width, seed, marks)
    rate = (last - WARM_UP) / (marks[last] - marks[WARM_UP])
    return {"updates_per_second": round(rate, 1), "score": round(score(act)), "version": version(library)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("python", nargs="?", help="of a virtual environment with d3rlpy and the same torch")
    parser.add_argument("--data", type=Path, default=ROOT / "runs" / "offline" / ENV_ID / "medium.npz")
    parser.add_argument("--agents", nargs="+", choices=UPDATES[64], default=UPDATES[64], help="others keep theirs")
    parser.add_argument("--child", type=json.loads, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.child:
        print("\n" + json.dumps(child(*arguments.child)))
        return
    if not (arguments.python and arguments.data.is_file()):
        parser.error("Give d3rlpy's Python, after running offline.py for the data.")
    path, core = RESULTS / "offline_peer.json", min(os.sched_getaffinity(0))
    results = json.loads(path.read_bytes())["results"] if path.is_file() else {}
    for width, algorithm in product(UPDATES, arguments.agents):
        runs = results[f"{algorithm} {width}"] = {"ding_like": [], "d3rlpy": []}
        for seed, library in product(range(SEEDS[width]), runs):
            job = json.dumps([library, str(arguments.data), algorithm, width, seed])
            python = {"python": arguments.python} if library == "d3rlpy" else {}
            runs[library].append(on_one_core(core, __file__, "--child", job, **python)[1])
        rates = [statistics.median(run["updates_per_second"] for run in own) for own in runs.values()]
        scores = {library: [run["score"] for run in own] for library, own in runs.items()}
        print(f"{algorithm} {width}: {rates} updates/s, {rates[0] / rates[1]:.2f} times; {scores}", flush=True)
        path.write_text(json.dumps({**describe(), "results": results}, indent=1) + "\n")


if __name__ == "__main__":
    main()
