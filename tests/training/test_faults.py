"""Signals, rivals, full disks, bad values and hangs."""

import contextlib
import errno
import math
import multiprocessing
import os
import signal
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from pathlib import Path

import gymnasium as gym
import psutil
import pytest
import torch
from helpers import ROOT, Counting, Noisy, run_python, small_agent, small_cfg, start_python, weights

import ding_like
from benchmarks.__main__ import MODULES
from benchmarks.runner import Runner
from ding_like.model import DQN
from ding_like.training.signals import Interrupts

pytestmark = [pytest.mark.usefixtures("no_curve"), pytest.mark.skipif(os.name != "posix", reason="needs signals")]


class Signalling(DQN):
    """Sends its process a signal in the middle of the updates of the third cycle."""

    def __init__(self, number, times=1):
        super().__init__(3, 2)
        self.number, self.times, self.calls = number, times, 0

    def forward(self, x):
        self.calls += self.training
        if self.training and self.calls == 10:
            for _ in range(self.times):
                signal.raise_signal(self.number)
        return super().forward(x)


@pytest.mark.parametrize("times", [1, 2])
def test_ctrl_c_waits_for_the_updates_and_train_can_be_called_again(times):
    agent = small_agent("DQN", model=Signalling(signal.SIGINT, times))
    with pytest.raises(KeyboardInterrupt):
        agent.train(160)
    loaded = ding_like.load("run", model=DQN(3, 2))
    assert vars(loaded.policy.counters) == {"env_step": 48, "train_iter": 12, "cycle": 3}
    assert weights(loaded).equal(weights(agent)) and signal.getsignal(signal.SIGINT) is signal.default_int_handler
    assert agent.train(32).env_step == 80 and os.listdir() == ["run"]


def test_insisting_on_ctrl_c_leaves_the_last_snapshot(monkeypatch):
    monkeypatch.setattr("ding_like.training.signals._INSISTING", 1e-9)
    agent = small_agent("DQN", model=Signalling(signal.SIGINT, 2))
    with pytest.raises(KeyboardInterrupt):
        agent.train(160)
    assert torch.load("run/ckpt/latest.pth.tar")["counters"]["env_step"] == 0
    assert agent.resume().train_iter == 40


def test_a_programs_own_handler_is_called_between_cycles():
    agent, seen = small_agent("DQN", model=Signalling(signal.SIGTERM)), []
    earlier = signal.signal(signal.SIGTERM, lambda *_: seen.append(agent.policy.counters.train_iter))
    try:
        assert agent.train(80).env_step == 80 and seen == [12]
    finally:
        signal.signal(signal.SIGTERM, earlier)


def test_a_signal_that_comes_at_the_very_end_is_not_lost():
    with pytest.raises(KeyboardInterrupt), Interrupts() as interrupts, interrupts.holding():
        signal.raise_signal(signal.SIGINT)
        finished = True
    assert finished


@pytest.mark.parametrize("is_swallowed", [False, True])
def test_ctrl_c_is_not_hidden_by_an_error_that_it_causes(is_swallowed):
    with pytest.raises(KeyboardInterrupt) as caught, Interrupts() as interrupts, interrupts.holding(not is_swallowed):
        with contextlib.suppress(KeyboardInterrupt):  # as Python does in the hooks of a fork
            signal.raise_signal(signal.SIGINT)
        raise ConnectionError("the simulator has died")
    assert isinstance(caught.value.__context__, ConnectionError)


STUCK = """
import time, helpers

class Stuck(helpers.Counting):
    def step(self, action):
        if self.count == 20:
            print("stuck", flush=True)
            while True:  # in slices, since Python misses a signal that comes just as a sleep begins
                time.sleep(0.1)
        return super().step(action)

helpers.small_agent("DQN", Stuck(100), env__max_eval_steps=2).train(64, context={!r})
"""


def assert_gone(processes):
    deadline = time.monotonic() + 60
    while any(process.is_running() and process.status() != psutil.STATUS_ZOMBIE for process in processes):
        assert time.monotonic() < deadline
        time.sleep(0.02)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("number", "context"), [(signal.SIGINT, "fork"), (signal.SIGTERM, None), (signal.SIGTERM, "fork")]
)
def test_a_signal_saves_and_ends_the_process_as_usual(number, context):
    with start_python(STUCK.format(context)) as process:
        assert process.stdout.readline()
        workers = psutil.Process(process.pid).children()
        os.killpg(process.pid, number)  # as a terminal or a scheduler does, to the workers too
        assert process.wait(120) == -number and "resume()" in process.stderr.read()
    assert_gone(workers)
    agent = ding_like.load("run", env=Counting(100))
    assert agent.policy.counters.env_step == 32 and agent.resume().env_step == 64


@pytest.mark.slow
def test_a_second_trainer_is_refused_until_the_first_is_dead():
    with start_python(STUCK.format("fork")) as process:
        assert process.stdout.readline()
        workers, before = psutil.Process(process.pid).children(), Path("run/run.json").read_bytes()
        for verb in (small_agent("DQN").train, ding_like.load("run", env=Counting()).resume):
            with pytest.raises(RuntimeError, match="Another agent is training in run"):
                verb()
        assert Path("run/run.json").read_bytes() == before and len(workers) > 2
    assert_gone(workers)
    assert ding_like.load("run", env=Counting()).resume().env_step == 64


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_dataset_that_is_broken_off_does_not_appear(number):
    with start_python(
        STUCK.replace("env__max_eval_steps=2).train(64, context={!r})", ").collect_data(n_episode=1)")
    ) as process:
        assert process.stdout.readline()
        process.send_signal(number)
        assert process.wait(120) == -number
    assert [path.suffix for path in Path("run/demo_data").iterdir()] == [".part"] * (number == signal.SIGKILL)


def test_training_in_another_thread():
    with ThreadPoolExecutor() as pool:
        assert pool.submit(small_agent("DQN").train, 32).result().env_step == 32


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="the benchmarks need Linux")
@pytest.mark.parametrize(("check", "kills"), [("crashes_until_solved", 3), ("crashes", 5)])
def test_a_real_run_and_a_trainer_survive_being_killed(check, kills, tmp_path):
    (case,) = import_module(MODULES[check]).quick()
    run = Runner(MODULES[check], "quick", ROOT, tmp_path).run(case, 0)
    assert run["kills"] == kills and run["kills_during_a_save"] > 0


@pytest.mark.slow
def test_a_full_disk_spoils_nothing():
    """No file may grow past a limit, which fails writes as a full disk does."""
    script = """
import resource, numpy as np, helpers

class Colourful(helpers.Noisy):
    def render(self):
        return self.np_random.integers(256, size=(32, 32, 3), dtype=np.uint8)

agent = helpers.small_agent("DQN", Colourful(length=200))
agent.train(32), agent.collect_data(n_episode=1)
verbs = (lambda: agent.train(32), lambda: agent.save("a"), lambda: agent.collect_data(n_episode=50))
resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, -1))
for verb in (*verbs, lambda: agent.deploy(enable_save_replay=True)):
    try:
        verb()
    except OSError as error:
        print(error.errno, "|", str(error).replace("\\n", " "))
"""
    train, save, data, video = run_python(script).stdout.splitlines()
    assert all(line.startswith(f"{errno.EFBIG} |") for line in (train, save, data))
    assert ".pth.tar" in train and "demos.hdf5" in data and "seed_0.mp4" in video
    assert not [*Path().rglob("*.part"), *Path().rglob("*.mp4"), *Path().glob("a")]
    assert len(ding_like.data.load_dataset("run/demo_data")) == 200
    assert ding_like.load("run", env=Noisy()).best.train(32).env_step == 64


class Faulty(Counting):
    def __init__(self, fault, at=7, **options):
        super().__init__(20, **options)
        self.fault, self.at = fault, at

    def observe(self):
        return super().observe() + (math.inf if self.fault == "observation" and self.count == self.at else 0)

    def step(self, action):
        obs, reward, *rest = super().step(action)
        while self.fault == "hang" and self.count == self.at:
            try:  # noqa: SIM105
                time.sleep(1000)
            except Exception:
                pass
        return obs, math.nan if self.fault == "reward" and self.count == self.at else reward, *rest


@pytest.mark.parametrize("algorithm", ["SAC", "PPOF"])
@pytest.mark.parametrize("source", ["observation", "reward"])
def test_bad_values_are_named_before_they_reach_an_action_or_a_file(algorithm, source):
    env, cfg = Faulty(source, 19, action_space="continuous"), {"env__collector_env_num": 1}
    agent = small_agent(algorithm, env, env__max_eval_steps=3, **cfg)
    with pytest.raises(FloatingPointError, match=f"{source} at step 19\\."):
        agent.train(64)
    assert ding_like.load("run").policy.counters.env_step == 16
    for verb in ("train", "batch_evaluate", "deploy"):
        with pytest.raises(FloatingPointError, match=f"{source} at step 19 of the episode with seed"):
            getattr(small_agent(algorithm, env, **cfg), verb)()
    with pytest.raises(FloatingPointError, match="step 19"):
        small_agent(algorithm, env).collect_data(n_episode=1)
    assert not list(Path().rglob("*.hdf5"))


def test_a_bad_first_observation():
    agent = ding_like.PPOF(env=Faulty("observation", 0), eval_env=Counting())
    with pytest.raises(FloatingPointError, match="observation after a reset at step 0"):
        agent.train(64)


@pytest.mark.parametrize("what", ["total_loss and a weight", "a weight"])
def test_divergence_is_named_and_reaches_no_checkpoint(what):
    agent = small_agent("PPOF", Noisy(action_space="continuous"))

    def spoil(row):
        if row["env_step"] == 32 and what == "a weight":
            agent.policy.optimizer.values.fill_(math.nan)
        elif row["env_step"] == 32:
            agent.policy.logit_and_value = lambda obs: (agent.policy.logit(obs), agent.policy.value(obs) + math.inf)

    with pytest.raises(FloatingPointError, match=f"{what} became NaN or infinite at env step (32|48)"):
        agent.train(96, n_iter_log_show=1, n_iter_save_ckpt=8 if what == "a weight" else 1, callbacks=[spoil])
    assert all(weights(ding_like.load(path)).isfinite().all() for path in Path("run/ckpt").glob("*.tar"))
    vars(agent.policy).pop("logit_and_value", None)
    assert agent.resume().env_step == 96 and weights(agent).isfinite().all()


@pytest.mark.parametrize("spoils", [False, True])
def test_the_weights_tell_of_divergence_whatever_a_metric_is_called(spoils):
    class Plain(ding_like.DQNAgent.policy_class):
        def setup(self):
            super().setup()
            self.weight = torch.nn.Parameter(torch.ones(()))
            self.sgd = torch.optim.SGD([self.weight], 0.1)

        def update(self, batch):
            self.weight.mul(math.nan if spoils else 0).backward()
            self.sgd.step()
            return {"error" if spoils else "loss_of_no_rows": torch.tensor(math.nan)}

    kind = type("Own", (ding_like.DQNAgent,), {"policy_class": Plain})
    agent = kind(env=Noisy, cfg=small_cfg("DQN", policy__compile=False))
    with pytest.raises(FloatingPointError, match="error and a weight") if spoils else contextlib.nullcontext():
        assert agent.train(32).train_iter


@pytest.mark.slow
@pytest.mark.parametrize("how", ["in this process", "in workers", "in workers, from a thread", "in a vector env"])
def test_an_env_that_hangs_is_an_error_and_the_run_is_saved(how):
    env = Faulty("hang", 10)
    if how == "in a vector env":
        env = gym.vector.VectorWrapper(gym.vector.SyncVectorEnv([lambda: Faulty("hang", 10)] * 2))
    agent, threads = small_agent("DQN", env, env__step_timeout=1, env__max_eval_steps=2), threading.active_count()
    options = {"step": 64, "context": "fork" if "workers" in how else None}
    with ThreadPoolExecutor() as pool, pytest.raises(TimeoutError, match=r"step\(\) had not returned after 1 s"):
        pool.submit(agent.train, **options).result() if "thread" in how else agent.train(**options)
    assert ding_like.load("run").policy.counters.env_step == 16
    assert not multiprocessing.active_children() and threading.active_count() <= threads + 1  # tqdm's own


@pytest.mark.slow
def test_the_timeout_is_for_one_call_and_not_for_the_time_between_two():
    agent = small_agent("DQN", env__step_timeout=1)
    assert agent.train(16, callbacks=[lambda row: time.sleep(1.5 * (row["env_step"] == 0))]).env_step == 16
