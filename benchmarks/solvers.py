"""The runs of one task, by ding_like or by Stable-Baselines3 with RL Zoo's preset."""

import json
import math
import multiprocessing
import os
import tempfile
import time
from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np
from tasks import PEER, Task

TEST_EPISODES, TEST_SEED = 100, 987_654  # no training or tuning run has this seed


def solve_ours(task: Task, folder: str) -> list[dict[str, Any]]:
    """The seeds run in turn."""
    from ding_like.checkpoint.run_folder import RunFolder
    from ding_like.experiments import compare

    multiprocessing.set_start_method("spawn", force=True)  # so that a run's time has Python's start, as a peer's has
    stop = {"env.stop_value": task.threshold * task.reward_scale} if task.general or task.group == "spaces" else {}
    envs, runs = {task.env_id: task.make_env if task.general else task.env_id}, []
    options = {"max_seconds": task.max_seconds, **({"reward_model": task.reward_model} if task.reward_model else {})}
    results = compare(
        task.agent, envs, task.seeds, folder=folder, cfg=stop, episodes=TEST_EPISODES, workers=1, resume=True, **options
    )
    for run in results.runs:
        if run.error:
            raise RuntimeError(run.error)
        cfg = json.loads((run.folder / "cfg.json").read_bytes())
        if task.general and cfg["env"]["env_id"] is not None:
            raise RuntimeError("The env's id is not hidden, so it may have a preset of its own.")
        rows = [row for row in RunFolder(run.folder).rows() if "eval_return" in row]
        runs.append(
            {
                "seconds": run.seconds + run.overhead_seconds,
                "stopped": run.solved,
                "env_steps": run.env_step,
                "score": run.score / task.reward_scale,
                "curve": [[row["seconds"], row["eval_return"] / task.reward_scale] for row in rows],
                "cfg": {key: value for key, value in cfg.items() if key not in ("exp_name", "seed")},
            }
        )
    return runs


def solve_peer(task: Task, max_seconds: float, rival_cfg: dict[str, Any], interval: int, seed: int) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder:
        model, steps, settings = zoo_model(task.agent.removeprefix(PEER), task.env_id, folder, seed)
        result = train_peer(model, lambda: gym.make(task.env_id), rival_cfg, interval, steps, max_seconds)
    return result | {"cfg": {key: str(value) for key, value in settings.items()}}


def zoo_model(algorithm: str, env_id: str, folder: str, seed: int) -> tuple[Any, int, dict[str, Any]]:
    """A model with RL Zoo's preset, and that preset's budget of steps and its settings."""
    import argparse

    from rl_zoo3.exp_manager import ExperimentManager

    manager = ExperimentManager(argparse.Namespace(), algorithm.lower(), env_id, folder, seed=seed, eval_freq=-1)
    model, settings = manager.setup_experiment()
    if manager.normalize:
        raise RuntimeError("This preset normalises observations, which the evaluation here does not.")
    return model, manager.n_timesteps, settings


def train_peer(
    model: Any,
    make_env: Callable[[], gym.Env],
    rival_cfg: dict[str, Any],
    interval: int,
    max_steps: int,
    max_seconds: float = math.inf,
) -> dict[str, Any]:
    """Stops by our rule, with our agent's numbers of episodes, evaluating every ``interval`` env steps."""
    from stable_baselines3.common.callbacks import BaseCallback

    from ding_like.collect.evaluator import evaluate
    from ding_like.config.common import EnvConfig

    began, rule = time.time(), EnvConfig.parse(rival_cfg["env"])
    envs = [make_env() for _ in range(rule.evaluator_env_num)]
    folder = tempfile.TemporaryDirectory()

    def play(seeds: list[int]) -> np.ndarray:
        scores = np.zeros(len(seeds))
        for start in range(0, len(seeds), len(envs)):
            live = {row: envs[row].reset(seed=each)[0] for row, each in enumerate(seeds[start : start + len(envs)])}
            while live:
                actions = model.predict(np.array(list(live.values())), deterministic=True)[0]
                for row, action in zip(list(live), actions, strict=True):
                    live[row], reward, terminated, truncated, _ = envs[row].step(action)
                    scores[start + row] += reward
                    if terminated or truncated:
                        del live[row]
        return scores

    curve: list[list[float]] = []
    best = {"mean": -math.inf, "solved": False}
    best_file = os.path.join(folder.name, "best.zip")

    def look() -> None:
        step = model.num_timesteps
        result = evaluate(lambda numbers: play([step * 1000 + number for number in numbers]), rule, True)
        curve.append([time.time() - began, result.mean])
        if result.solved or result.mean > best["mean"]:
            best.update(mean=result.mean, solved=result.solved)
            model.save(best_file)

    class Stopper(BaseCallback):
        def _on_step(self) -> bool:
            if model.num_timesteps >= (len(curve) + 1) * interval:
                look()
            return not best["solved"] and time.time() - began < max_seconds

    with folder:
        model.learn(max_steps, callback=Stopper())
        if not best["solved"]:
            look()
        ended, steps = time.time(), model.num_timesteps
        model.set_parameters(best_file)
    score = play([TEST_SEED + number for number in range(TEST_EPISODES)]).mean()
    return {"ended": ended, "stopped": best["solved"], "env_steps": steps, "score": score, "curve": curve}
