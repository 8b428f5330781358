"""A job sees the program as the caller left it, and leaves the caller's things alone."""

import atexit
import gc
import logging
import os
import random
import signal
import socket
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import psutil
import pytest
import torch
from formulas import evaluate_at_once
from helpers import Counting, Noisy, assert_same, small_cfg, weights

import ding_like
from ding_like.envs import independence
from ding_like.experiments import compare, env_check, tune
from ding_like.experiments.processes import local_events
from ding_like.utils.forking import can_fork

pytestmark = pytest.mark.usefixtures("no_curve", "no_curves")
forks = pytest.mark.skipif(not can_fork(), reason="needs fork")


@pytest.fixture
def no_curves(monkeypatch):
    monkeypatch.setattr("ding_like.experiments.results.draw_panels", lambda *_: None)


@pytest.fixture
def spawning(monkeypatch):
    monkeypatch.setattr("multiprocessing.get_start_method", lambda *_: "spawn")


def runs(env, seeds=1, agent="PPOF", **options):
    options = {"cfg": small_cfg("PPOF"), "step": 16, "episodes": 2, "workers": 2} | options
    return compare(agent, {"env": env}, seeds, **options).runs


def in_a_fork(function):
    def work(*_):
        return {"value": function()}

    for event in local_events(work, Path("job")):
        time.sleep(0.01 * (event is None))
    return event[1]


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("sys.platform", "darwin"),
        ("torch.cuda.is_initialized", lambda: True),
        ("torch.cuda.device_count", lambda: 1),
        ("multiprocessing.get_start_method", lambda *_: "spawn"),
    ],
)
def test_where_nothing_is_forked(name, value, monkeypatch):
    monkeypatch.setattr(name, value)
    assert not can_fork()


@forks
def test_a_fork_can_use_threads_after_the_caller_has():
    def total():
        torch.set_num_threads(2)
        return torch.ones(2**20).exp().log().sum().item()

    try:
        assert total() == pytest.approx(in_a_fork(total)["value"])
        assert in_a_fork(torch.get_num_threads) == {"value": 1}
    finally:
        torch.set_num_threads(1)


@forks
def test_a_fork_has_none_of_the_callers_handlers_output_or_wandb_run(monkeypatch, caplog):
    def look():
        print("of the job")
        logging.getLogger("ding_like").info("progress")
        atexit.register(Path("own exit").touch)
        return signal.getsignal(signal.SIGTERM), sys.modules["wandb"].run, os.getsid(0) == os.getpid(), os.read(0, 1)

    monkeypatch.setitem(sys.modules, "wandb", SimpleNamespace(run="the caller's"))
    atexit.register(at_exit := Path("caller's exit").touch)
    handler = signal.signal(signal.SIGTERM, print)
    with open("output", "w") as output, monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", output)
        print("not yet written")
        found = in_a_fork(look)
    signal.signal(signal.SIGTERM, handler)
    atexit.unregister(at_exit)
    assert found == {"value": (signal.SIG_DFL, None, True, b"")}
    assert Path("output").read_text() == "not yet written\n" and [*Path().glob("*exit")] == [Path("own exit")]
    assert Path("job/train.log").read_text() == "of the job\n[ding_like] progress\n"


@forks
def test_forks_share_no_position_in_a_file_and_no_connection():
    Path("data").write_bytes(b"abc")
    ours, theirs = socket.socketpair()
    with open("data", "rb", buffering=0) as file, ours, theirs:
        assert [file.read(1), in_a_fork(file.read)["value"], file.read()] == [b"a", b"bc", b"bc"]
        assert "Bad file descriptor" in in_a_fork(lambda: ours.send(b"x"))["error"]
        assert ours.send(b"y") and theirs.recv(9) == b"y"


@forks
def test_a_job_ends_when_its_caller_is_killed():
    def wait():
        Path("pid").write_text(str(os.getpid()))
        time.sleep(100)

    def call():
        threading.Thread(target=in_a_fork, args=[wait]).start()
        while not (Path("pid").exists() and Path("pid").read_text()):
            time.sleep(0.01)
        os.kill(os.getpid(), signal.SIGKILL)

    assert "exit code -9" in in_a_fork(call)["error"]
    with pytest.raises(psutil.NoSuchProcess):
        job = psutil.Process(int(Path("pid").read_text()))
        for _ in range(600):
            if job.status() == psutil.STATUS_ZOMBIE:
                raise psutil.NoSuchProcess(job.pid)
            time.sleep(0.05)


@forks
def test_an_env_that_needs_a_thread_of_the_caller_is_not_forked(monkeypatch, caplog):
    class Served(Counting):
        def step(self, action):
            return server.submit(super().step, action).result()

    monkeypatch.setattr(env_check, "_PATIENCE", (0.3, 0))
    with ThreadPoolExecutor(1) as server:
        assert [run.score for run in runs(Served)] == [5]
    assert "take turns in this process" in caplog.text


def test_a_spawned_job_refuses_a_package_that_the_program_has_changed(spawning, monkeypatch):
    monkeypatch.setattr("gymnasium.envs.classic_control.AcrobotEnv.LINK_MASS_2", 3.0)
    (run,) = runs("Acrobot-v1")
    assert run.refused and "Acrobot-v1 is another env in a new process" in run.error
    assert "observation differs at step 1" in run.error


def test_a_spawned_job_knows_the_registered_ids_and_trains_as_a_forked_one(request, monkeypatch):
    spec = gym.envs.registration.EnvSpec("Own-v0", "helpers:Noisy", kwargs={"centre": 2.0})
    monkeypatch.setitem(gym.registry, "Own-v0", spec)
    (first,) = runs(lambda: gym.make("Own-v0"), folder="first")
    request.getfixturevalue("spawning")
    (second,) = runs(lambda: gym.make("Own-v0"), folder="second")
    assert first.score == second.score is not None
    assert_same(*(weights(ding_like.load(run.folder)) for run in (first, second)))


def test_an_env_that_no_seed_fixes_cannot_be_checked_and_stays_here(spawning, caplog):
    (run,) = runs(lambda: Noisy(centre=np.random.default_rng().random()))
    assert run.error is None and "no other process can be checked" in caplog.text


def test_runs_on_an_instance_start_alike_and_leave_its_statistics_as_they_were():
    env = gym.wrappers.NormalizeObservation(Noisy(centre=3))
    encoder = torch.nn.Linear(3, 4)
    before = encoder.weight.clone()
    cfg = small_cfg("PPOF", policy__model__encoder=encoder)
    first, second = runs(env, agent={"first": "PPOF", "second": "PPOF"}, cfg=cfg)
    assert first.score == second.score is not None and env.obs_rms.count < 5 and encoder.weight.equal(before)
    assert "Stopped at step 16" in (second.folder / "train.log").read_text()


def test_an_edit_that_pickling_would_lose_counts():
    pytest.importorskip("mujoco")
    env = gym.make("Hopper-v5", max_episode_steps=5)
    env.unwrapped._healthy_reward = 100.0
    assert runs(env)[0].score == pytest.approx(500, abs=10)


def test_runs_take_turns_on_a_simulator_of_which_there_is_one(monkeypatch):
    class Licensed(Counting):
        def __init__(self):
            super().__init__()
            Path("licence").touch(exist_ok=False)

        def close(self):
            Path("licence").unlink(missing_ok=True)

    assert [run.score for run in runs(Licensed, agent={"a": "PPOF", "b": "PPOF"})] == [5, 5]
    evaluate_at_once(monkeypatch)
    agent = ding_like.solve(Licensed, 30, workers=2, cfg={"env.stop_value": 5, "env.n_confirm_step": 0})
    assert agent.batch_evaluate().eval_value == 5
    del agent
    gc.collect()


@pytest.mark.parametrize("verb", ["compare", "tune", "solve"])
@pytest.mark.parametrize("is_shared", [False, True], ids=["in forks", "in turn"])
def test_an_env_is_checked_once_and_the_global_generators_are_left_alone(verb, is_shared, monkeypatch):
    class Drawing(Counting):
        def __init__(self):
            super().__init__()
            np.random.seed(random.randrange(100) + int(torch.randint(100, ())))

    def check(*_):
        with open("checks", "a") as file:
            file.write("x")
        return independence.Verdict("they share" if is_shared else None)

    def generators():
        return random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()

    if not (is_shared or can_fork()):
        pytest.skip("needs fork")
    monkeypatch.setattr(independence, "_check", check)
    evaluate_at_once(monkeypatch)
    before = generators()
    if verb == "compare":
        assert [run.score for run in runs(Drawing, agent={"a": "PPOF", "b": "PPOF"})] == [5, 5]
    elif verb == "tune":
        tune("DQN", Drawing, 1, step=16, cfg=small_cfg("DQN"), check_seeds=1, episodes=1)
    else:
        ding_like.solve(Drawing, 300, workers=1, cfg={"env.stop_value": 5})
    assert generators() == before and Path("checks").read_text() == "x"
    ding_like.PPOF(env=Drawing)  # which the program may have changed by now
    assert Path("checks").read_text() == "xx"
