"""Many seeds, on local processes."""

import json
import os
import signal
import time
from pathlib import Path

import gymnasium as gym
import numpy as np
import psutil
import pytest
from helpers import Counting, Noisy, assert_same, run_python, small_agent, small_cfg, start_python, weights

import ding_like
from ding_like.checkpoint.run_folder import RunFolder
from ding_like.config import ConfigError
from ding_like.experiments import Results, RunResult, compare, plot
from ding_like.experiments.job import Job
from ding_like.experiments.job_pool import JobPool
from ding_like.experiments.mirror import Sender, read_files, write_files
from ding_like.experiments.on_ray import _on_node
from ding_like.experiments.results import bootstrap_interval, interquartile_mean


def test_the_interquartile_mean():
    assert interquartile_mean([1000, 1, 2, 3, 4, 5, 6, -1000]) == 3.5
    assert interquartile_mean([0, 1, 2, 6, 100]) == 3 and interquartile_mean([1, 2, 6]) == 3


def test_the_interval_covers_the_truth_about_as_often_as_it_says():
    samples = np.random.default_rng(1).normal(size=(200, 20))
    covered = [low < 0 < high for low, high in map(bootstrap_interval, samples.tolist())]
    assert 0.88 < np.mean(covered) < 0.99


def test_unsolved_and_failed_runs_count_against_the_medians():
    def run(seed, **figures):
        return RunResult("a|b", "env", seed, Path(), **figures)

    runs = [run(seed, score=seed, solved=seed < 3, seconds=10 + seed, env_step=1000 * seed) for seed in range(4)]
    (summary,) = (results := Results([*runs, run(4, error="no")])).summaries
    assert (summary.runs, summary.failed, summary.solved, summary.seconds, summary.env_step) == (5, 1, 3, 12, 2000)
    assert summary.score == 1.5 and r"| a\|b " in str(results) and "3/5" in str(results)
    assert Results(runs[2:]).summaries[0].seconds is None


@pytest.mark.slow
def test_a_grid_survives_failures_and_then_does_only_what_is_left(monkeypatch):
    class Fragile(Noisy):
        def step(self, action):
            print("an env may print")
            if (fault := Path("fault")).exists():
                os.kill(os.getpid(), signal.SIGKILL) if fault.read_text() else 1 / 0
            return super().step(action)

    def grid(**changes):
        envs, options = {"$a/b^$": lambda: Noisy(), "fragile": Fragile}, {"step": 64, "episodes": 3} | changes
        return compare({"_small": ("dqn", small_cfg("DQN"))}, envs, [7], folder="grid", workers=2, **options).runs

    Path("fault").write_text("kill")
    good, killed = grid()
    assert "exit code -9" in killed.error and killed.score is None and good.error is None
    (alone := small_agent("DQN", seed=7)).train(64)
    assert_same(weights(ding_like.load(good.folder)), weights(alone))
    assert good.score == alone.best.batch_evaluate(2, 3).eval_value and good.folder.parent == Path("grid")
    assert json.loads(Path("grid/results.json").read_bytes())["summaries"][1]["failed"] == 1
    assert Path("grid/curves.png").is_file() and "fragile" in Path("grid/results.md").read_text()

    Path("fault").write_text("")
    written = (good.folder / "train.log").stat().st_mtime_ns
    again, raised = grid()
    assert again == good and (good.folder / "train.log").stat().st_mtime_ns == written
    assert raised.error == "ZeroDivisionError: division by zero"

    Path("fault").unlink()
    assert [run.env_step for run in grid(step=32)] == [32, 32]
    assert len(list(Path("grid").glob("*/job.json"))) == 4  # the earlier runs were moved aside


@pytest.mark.slow
def test_envs_are_told_apart_by_what_they_hold_in_any_process():
    script = """
import functools, logging, gymnasium as gym, numpy as np, helpers
from ding_like.experiments.fingerprint import fingerprint

def envs(n):
    global size
    size, holder = n, helpers.Counting()
    holder.me, holder.log, holder.table = holder, logging.getLogger(), np.arange(2000) == 1000 + n
    gym.registry["Own-v0"] = gym.envs.registration.EnvSpec("Own-v0", helpers.Counting, kwargs={"length": n})
    makers = lambda: helpers.Counting(n), lambda: helpers.Counting(size), eval(f"lambda: gym.make('Own-v{n}')")
    made = helpers.Counting(n), holder, gym.make("CartPole-v1", max_episode_steps=n), gym.make("Pendulum-v1", g=n)
    return [*makers, *made, functools.partial(helpers.Counting, length=n), gym.spec("Own-v0")]

print(*(fingerprint(env) for n in (3, 4) for env in envs(n)))
"""
    first, second = (run_python(script, PYTHONHASHSEED=seed).stdout.split() for seed in "12")
    assert first == second and len(set(first)) == 18


def test_a_namesake_gets_a_run_of_its_own(monkeypatch):
    monkeypatch.setattr(JobPool, "run", lambda pool, job, folder: {"score": job.env.length, "env_step": 1})
    assert [compare("DQN", Counting(length), 1).runs[0].score for length in (3, 4)] == [3, 4]


@pytest.mark.slow
def test_a_crash_on_a_node_sends_its_log_back():
    class Crashing(Counting):
        def step(self, action):
            os.write(2, b"last words\n")
            os._exit(3)

    job = Job(ding_like.DQNAgent, Crashing(), 0, small_cfg("DQN"), {}, 0)
    *_, (_, files), (kind, _) = _on_node(job.pickled(), "run", {})
    assert kind == "error" and b"last words" in files["train.log"]


@pytest.mark.slow
def test_ctrl_c_saves_the_runs_and_the_same_script_finishes_them():
    script = """
import os, time, gymnasium as gym, helpers
from ding_like.experiments import compare

class Own(helpers.Counting):
    steps = 0
    def step(self, action):
        Own.steps += 1
        if Own.steps == 200 and not os.path.exists("pid"):
            open("pid", "w").write(str(os.getpid()))
            time.sleep(100)
        return super().step(action)

gym.register("Own-v0", Own)
(run,) = compare("DQN", "Own-v0", 1, cfg=helpers.small_cfg("DQN"), step=400, episodes=1, debug=True).runs
print(run.env_step, run.score)
"""
    with start_python(script) as process:
        while not (Path("pid").is_file() and Path("pid").read_text()):
            assert process.poll() is None, process.stderr.read()
            time.sleep(0.05)
        process.send_signal(signal.SIGINT)
        assert "KeyboardInterrupt" in process.communicate(timeout=60)[1]
    folder = RunFolder("runs/compare/Own-v0-DQN-seed0")
    assert not psutil.pid_exists(int(Path("pid").read_text())) and 100 < (step := folder.latest().step) < 200
    with start_python(script) as process:
        assert process.communicate()[0] == "400 5.0\n"
    assert f"at step {step}." in (folder.path / "train.log").read_text()


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        (("DQM", "CartPole-v1"), {}, "Unknown algorithm"),
        ((ding_like.IQLAgent, "CartPole-v1"), {}, "the name or the class"),
        (("DQN", "CartPol-v1"), {}, "Did you mean 'CartPole-v1'"),
        (("DQN", "CartPole-v1"), {"steps": 5}, "'steps' is no argument"),
        (("DQN", "CartPole-v1"), {"step": 0}, "step must be"),
        (("DQN", "CartPole-v1"), {"cfg": {"policy.nsteps": 2}}, "nearest key is 'policy.nstep'"),
        (("DQN", "CartPole-v1"), {"backend": "dask"}, "'local' or 'ray'"),
        (("DQN", "CartPole-v1", [1, 1]), {}, "share the folder"),
        (("DQN", [Counting(), Counting()]), {}, "share the folder"),
        (("DQN", gym.wrappers.TransformReward(Counting(), (n for n in ()).send)), {}, "cannot be sent"),
        (([], "CartPole-v1"), {}, "at least one"),
    ],
)
def test_a_slip_fails_before_any_run(arguments, options, message):
    with pytest.raises((ValueError, TypeError, ConfigError), match=message):
        compare(*arguments, **options)
    assert not os.listdir()


@pytest.mark.slow
def test_a_copy_that_is_cut_off_after_any_file_can_be_resumed(no_curve):
    agent, messages = small_agent("DQN"), []
    sender = Sender(RunFolder("run"), messages.append)
    options = {"n_iter_log_show": 20, "save_seconds": 1e-9, "callbacks": [lambda _: sender.send_new_snapshot()]}
    agent.train(240, **options)
    sender.send_all()
    steps, copy = set(), RunFolder("copy")
    for number, files in enumerate(messages):
        write_files(copy, files)
        if copy.snapshot.is_file() and files:
            write_files(RunFolder(f"cut{number}"), read_files(copy))
            steps.add((cut := ding_like.load(f"cut{number}", env=Noisy())).policy.counters.env_step)
            assert cut.resume().env_step == 240 == cut.components.state.replay.written
    assert len(steps) > 2 and read_files(copy) == read_files(RunFolder("run"))


def test_plot(no_curve):
    small_agent("DQN").train(32)
    assert plot({"$_x^$": ["run", "run"]}, "a/b.svg", axis="seconds").read_text().count("seconds") == 1
    with pytest.raises(ValueError, match="nowhere is not the folder of a run"):
        plot(["run", "nowhere"])
