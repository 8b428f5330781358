"""The worker process of one job. It reads the job from stdin, and writes events to stdout."""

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
from ding_like.data.datasets.loading import fixed_source
from ding_like.experiments.job import Job
from ding_like.experiments.mirror import Sender
from ding_like.loggers.base import Row
from ding_like.utils.errors import classify_error


def run_job(job: Job, folder: RunFolder, on_row: Callable[[Row], None]) -> dict[str, Any]:
    """Train or resume a job's agent, score its best checkpoint, and return the fields of its result."""
    # The process's start time. So far it has only imported, on one core, so its CPU time is about its age.
    began = time.monotonic() - time.process_time()
    env = {"env": job.env}
    if isinstance(job.env, EnvSpec):
        gym.registry[job.env.id] = job.env
        env = {"env_id": job.env.id}
    train = dict(job.train)
    if "demonstrations" in train:  # before the env is made, which may change the working directory
        train["demonstrations"] = fixed_source(train["demonstrations"])
    agent: Any = job.agent_class(**env, seed=job.seed, exp_name=folder.path, model=job.model, cfg=job.cfg)
    callbacks = [*job.train.get("callbacks", ()), on_row]
    earlier_seconds = 0.0  # of training before this process
    if not folder.has_snapshot:
        outcome = agent.train(**train | {"callbacks": callbacks})
    elif job.trains_further:
        agent.rewind()
        earlier_seconds = max((row["seconds"] for row in folder.rows()), default=0.0)
        outcome = agent.train(**train | {"callbacks": callbacks})
    else:
        snapshot = folder.latest().snapshot
        earlier_seconds = snapshot.progress.seconds if snapshot else 0.0
        outcome = agent.resume(callbacks=callbacks, demonstrations=train.get("demonstrations"))
    seconds = folder.rows()[-1]["seconds"]
    spent = time.monotonic() - began
    result = {"solved": outcome.solved, "env_step": outcome.env_step, "seconds": seconds}
    result["overhead_seconds"] = round(spent - (seconds - earlier_seconds), 3)
    if job.episodes:
        envs = job.train.get("evaluator_env_num", agent.cfg.env.evaluator_env_num)
        result["score"] = float(agent.best.batch_evaluate(envs, job.episodes).eval_value)
    return result


def _terminate_when_stdin_closes(stdin_fd: int) -> None:
    """Wait until the caller closes our stdin or dies, then raise SIGTERM, which lets the run save itself."""
    os.read(stdin_fd, 1)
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
        threading.Thread(target=_terminate_when_stdin_closes, args=(os.dup(0),), daemon=True).start()
        folder = RunFolder(Path(path))
        sender = Sender(folder, functools.partial(send, "files")) if mirrored else None

        def on_row(row: Row) -> None:
            if sender:
                sender.send_new_snapshot()
            if "eval_return" in row:
                send("evaluation", row)

        try:
            final_event = "result", run_job(pickle.loads(pickled), folder, on_row)
        except Exception as error:
            traceback.print_exc()
            cause = {"diverged": isinstance(error, Diverged), "refused": classify_error(error) == "mistake"}
            final_event = "error", {"message": f"{type(error).__name__}: {error}", **cause}
        if sender:
            sender.send_all()
        send(*final_event)
