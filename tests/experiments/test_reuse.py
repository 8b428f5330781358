"""A stored run is reused if its plain settings are the same, and one that holds the user's code only when asked."""

import importlib
import json
import sys
from pathlib import Path

import gymnasium as gym
import optuna
import pytest
import torch
from formulas import evaluate_at_once, run_by
from helpers import Counting, small_agent

import ding_like
from ding_like.experiments import compare, tune

CARTPOLE = "gymnasium.envs.classic_control.cartpole:CartPoleEnv"
RECORD = Path("runs/compare/env-DQN-seed0/job.json")


class OwnAgent(ding_like.DQNAgent):
    pass


@pytest.fixture
def jobs(monkeypatch):
    """The jobs that were run. Each scores its number."""

    def run(job, send):
        done.append(job)
        send("row", {"env_step": 0, "eval_return": len(done)})
        return {"solved": False, "env_step": 10, "seconds": 1, "score": len(done)}

    done = []
    run_by(run, monkeypatch)
    return done


@pytest.fixture
def register(monkeypatch):
    def add(entry_point, **options):
        monkeypatch.setitem(gym.registry, "Own-v0", gym.envs.registration.EnvSpec("Own-v0", entry_point, **options))
        return "Own-v0"

    return add


def score(env="CartPole-v1", agent="DQN", **options):
    return compare({"DQN": agent}, {"env": env}, 1, workers=1, **options).runs[0].score


PLAIN = {
    "id": lambda n, _: {"env": ["CartPole-v1", "Acrobot-v1"][n]},
    "time limit": lambda n, register: {"env": register(CARTPOLE, max_episode_steps=5 + n)},
    "registered argument": lambda n, register: {"env": register(CARTPOLE, kwargs={"sutton_barto_reward": n})},
    "cfg": lambda n, _: {"cfg": {"policy.nstep": 1 + n}},
    "argument of train": lambda n, _: {"step": 10 + n},
    "demonstrations": lambda n, _: {"demonstrations": small_agent("DQN").collect_data(1, "data", 5 + n)},
}
CODE = {
    "instance": lambda _: {"env": gym.make("CartPole-v1")},
    "class": lambda _: {"env": Counting},
    "function": lambda _: {"env": lambda: gym.make("CartPole-v1")},
    "id of a class": lambda register: {"env": register(Counting)},
    "id of a module": lambda register: {"env": register("helpers:Counting")},
    "id with an object": lambda register: {"env": register(CARTPOLE, kwargs={"options": [{"rule": len}]})},
    "agent": lambda _: {"agent": OwnAgent},
    "model": lambda _: {"model": torch.nn.Identity},
    "encoder": lambda _: {"cfg": {"policy.model.encoder": torch.nn.Linear(1, 4)}},
    "wrapper": lambda _: {"cfg": {"env.env_wrapper": [gym.wrappers.ClipAction]}},
    "callback": lambda _: {"callbacks": [print]},
}


@pytest.mark.parametrize("name", PLAIN)
def test_plain_settings_identify_a_run_whatever_resume_says(name, jobs, register):
    calls = [(0, False), (0, False), (1, True), (1, False)]
    assert [score(**PLAIN[name](n, register), resume=resume) for n, resume in calls] == [1, 1, 2, 2]
    assert len(list(Path("runs/compare").glob("*/job.json"))) == 2


@pytest.mark.parametrize("name", CODE)
def test_a_run_with_the_users_code_is_reused_only_when_asked(name, jobs, register, caplog):
    assert [score(**CODE[name](register), resume=resume) for resume in (False, True, False)] == [1, 1, 2]
    assert "resume=True" in caplog.text
    (moved,) = Path("runs/compare").glob("*seed0_*/job.json")
    assert json.loads(moved.read_bytes())["result"]["score"] == 1
    assert score(resume=True) == 3  # a run without that code is another


def test_resume_after_an_interruption_finds_no_run_of_the_code_before(jobs, monkeypatch):
    compare("DQN", Counting, 3)
    with monkeypatch.context() as interrupted, pytest.raises(SystemExit):
        run_by(lambda *_: sys.exit(), interrupted)
        compare("DQN", Counting, 3)
    assert [run.score for run in compare("DQN", Counting, 3, resume=True).runs] == [4, 5, 6]


@pytest.mark.parametrize("by_id", [False, True])
def test_solve_follows_an_edit_of_the_class_that_a_function_makes(by_id, register, monkeypatch, no_curve):
    monkeypatch.syspath_prepend(Path.cwd())
    register("plant:Plant")
    evaluate_at_once(monkeypatch)
    for price in (1, 20):
        Path("plant.py").write_text(f"import helpers\ndef Plant(): return helpers.Counting(reward={price}.0)")
        monkeypatch.delitem(sys.modules, "plant", raising=False)
        make = (lambda: gym.make("Own-v0")) if by_id else (lambda: importlib.import_module("plant").Plant())
        ding_like.solve(make, 5, exp_name="run", cfg={"env.stop_value": 1, "env.n_confirm_step": 0})
        assert json.loads(Path("run/solve.json").read_bytes())["candidates"]["PPOF"]["score"] == 5 * price
    assert len(list(Path().glob("run*/solve.json"))) == 2


def test_demonstrations_in_a_replaced_runs_folder_stay(jobs):
    score()
    file = small_agent("DQN").collect_data(1, RECORD.parent / "demo_data", 5)
    assert score(demonstrations=file) == 2 and file.is_file()


def test_a_stored_result_gives_only_figures(jobs):
    score()
    record = json.loads(RECORD.read_bytes())
    RECORD.write_text(json.dumps(record | {"result": {"score": 9, "folder": "/elsewhere", "agent": "other"}}))
    (run,) = compare({"DQN": "DQN"}, {"env": "CartPole-v1"}, 1).runs
    assert (run.score, run.folder, run.agent) == (9, RECORD.parent, "DQN")
    for result in ({"score": "high"}, [1]):
        RECORD.write_text(json.dumps(record | {"result": result}))
        with pytest.raises(ValueError, match="job.json is damaged"):
            score()


def test_a_run_that_stopped_at_a_lower_default_is_not_compared_with_others(jobs):
    assert [run.score for run in compare("A2C", "Pendulum-v1", 1).runs] == [1]
    for _ in range(2):
        assert [run.score for run in compare(["A2C", "PPOF"], "Pendulum-v1", 1).runs] == [2, 3]


def test_an_env_that_cannot_be_made_for_now_moves_no_run_aside(jobs):
    def make():
        return Counting() if is_up else 1 / 0

    for is_up, scores in ((True, [1, 2]), (False, [None, None]), (True, [1, 2])):
        runs = compare(["A2C", "PPOF"], make, 1, resume=True).runs
        assert [run.score for run in runs] == scores and bool(runs[0].error) != is_up


def search(env, **options):
    return tune("DQN", env, 2, step=10, space={"policy.nstep": [1, 2]}, check_seeds=1, folder="study", **options)


def test_a_study_of_the_users_code_goes_on_only_when_asked_and_is_else_kept(jobs, caplog):
    found = [search(Counting, resume=resume) for resume in (False, True, False, True)]
    assert [each.study.best_value for each in found] == [2, 2, 6, 6] and len(jobs) == 8
    assert [each.check.runs[0].score for each in found] == [3, 3, 7, 7] and "resume=True" in caplog.text
    assert len(optuna.get_all_study_names("sqlite:///study/study.db")) == 2
    assert len(list(Path("study").glob("earlier_*/check/*/job.json"))) == 2


# What version 1 stored for DQN with seed 0. The hashes are of the registry's entry, or else of the user's objects.
VERSION_1 = {"algorithm": "DQN", "env": "ebc4bb5b94e3c724", "seed": 0, "train": {}, "cfg": {}, "episodes": 100}
DIGESTS = {"digests": {"agent": "dc937b59892604f5a86ac96936cd7ff0"}}


@pytest.mark.parametrize(
    ("stored", "options", "is_reused"),
    [
        (DIGESTS, {}, True),
        ({"env": "7dc4bea0d335251d"}, {"env": "LunarLanderContinuous-v3"}, True),
        ({}, {"env": "Acrobot-v1", "resume": True}, False),
        ({"env": "0123"}, {"env": Counting}, False),
        ({"env": "0123"}, {"env": Counting, "resume": True}, True),
        ({"digests": {"agent": "0123"}}, {}, False),
        ({"policy": "0123"}, {"agent": OwnAgent, "resume": True}, True),
        ({"model": "0123"}, {"resume": True}, False),
        ({"model": "0123"}, {"model": torch.nn.Identity, "resume": True}, True),
    ],
)
def test_a_run_of_version_1(stored, options, is_reused, jobs):
    RECORD.parent.mkdir(parents=True)
    RECORD.write_text(json.dumps({"format_version": 1, "settings": VERSION_1 | stored, "result": {"score": 50}}))
    assert score(**options) == (50 if is_reused else 1) == score(**options | {"resume": True})


def test_a_study_of_version_1_goes_on(jobs):
    Path("study").mkdir()
    study = optuna.create_study(study_name="CartPole-v1-DQN", storage="sqlite:///study/study.db", direction="maximize")
    study.add_trial(optuna.trial.create_trial(value=50))
    cfg = {"policy": {"eval": {"evaluator": {"eval_env_steps": 1}}}}
    space = {"policy.nstep": "CategoricalDistribution(choices=(1, 2))"}
    own = {"seed": 1_000_000, "train": {"step": 10}, "cfg": cfg, "episodes": 0, "space": space}
    study.set_user_attr("settings", VERSION_1 | DIGESTS | own)
    assert [trial.value for trial in search("CartPole-v1").study.trials] == [50, 1]
