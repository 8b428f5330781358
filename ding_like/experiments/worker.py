"""The process of one run. It reads its job from stdin, and writes what happens to stdout."""

import functools
import os
import pickle
import signal
import sys
import threading
import time
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec

from ding_like.checkpoint.checkpoint import Diverged
from ding_like.checkpoint.run_folder import RunFolder
from ding_like.experiments.job import Job
from ding_like.experiments.mirror import Sender
from ding_like.loggers.base import Row
from ding_like.utils.errors import classify_error


def run_job(job: Job, folder: RunFolder, on_row: Callable[[Row], None]) -> dict[str, Any]:
    # So far this process has only imported, which keeps one core busy.
    began = time.monotonic() - time.process_time()
    env = {"env": job.env}
    if isinstance(job.env, EnvSpec):
        gym.registry[job.env.id] = job.env
        env = {"env_id": job.env.id}
    agent: Any = job.agent_class(**env, seed=job.seed, exp_name=folder.path, model=job.model, cfg=job.cfg)
    callbacks = [*job.train.get("callbacks", ()), on_row]
    earlier = 0.0  # seconds of training before a break
    if folder.snapshot.is_file():
        snapshot = folder.latest().snapshot
        earlier = snapshot.progress.seconds if snapshot else 0.0
        outcome = agent.resume(callbacks=callbacks, demonstrations=job.train.get("demonstrations"))
    else:
        outcome = agent.train(**job.train | {"callbacks": callbacks})
    seconds = folder.rows()[-1]["seconds"]
    spent = time.monotonic() - began
    result = {"solved": outcome.solved, "env_step": outcome.env_step, "seconds": seconds}
    result["overhead_seconds"] = round(spent - (seconds - earlier), 3)
    if job.episodes:
        envs = job.train.get("evaluator_env_num", agent.cfg.env.evaluator_env_num)
        result["score"] = float(agent.best.batch_evaluate(envs, job.episodes).eval_value)
    return result


def _end_with_caller(lifeline: int) -> None:
    """The caller closes our stdin, or dies. The signal lets the run save itself."""
    os.read(lifeline, 1)
    if hasattr(signal, "pthread_kill"):  # which also wakes a sleeping env
        signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTERM)
    else:
        signal.raise_signal(signal.SIGTERM)


def main() -> None:
    with os.fdopen(os.dup(1), "wb") as events:
        os.dup2(2, 1)  # what an env prints goes to the log

        def send(*event: Any) -> None:
            pickle.dump(event, events)
            events.flush()

        pickled, path, mirrored = pickle.load(sys.stdin.buffer)
        threading.Thread(target=_end_with_caller, args=(os.dup(0),), daemon=True).start()
        folder = RunFolder(Path(path))
        sender = Sender(folder, functools.partial(send, "files")) if mirrored else None

        def on_row(row: Row) -> None:
            if sender:
                sender.send_new_snapshot()
            if "eval_return" in row:
                send("evaluation", row)

        try:
            end = "result", run_job(pickle.loads(pickled), folder, on_row)
        except Exception as error:
            traceback.print_exc()
            cause = {"diverged": isinstance(error, Diverged), "refused": classify_error(error) == "mistake"}
            end = "error", {"message": f"{type(error).__name__}: {error}", **cause}
        if sender:
            sender.send_all()
        send(*end)
