"""Tuning. Most tests put a formula in the place of the processes that train."""

import json
import os
import signal
import time
from pathlib import Path

import optuna
import pytest
import torch
from formulas import run_by
from helpers import ALGORITHMS, Noisy, small_cfg

import ding_like
from ding_like.config.resolve import read
from ding_like.config.tree import at
from ding_like.experiments import search_space, tune
from ding_like.experiments.trials import TrialCurve

RATE, SIZES = "policy.learn.learning_rate", "policy.model.encoder_hidden_size_list"
SPACE = {RATE: optuna.distributions.FloatDistribution(0.01, 1), SIZES: [[4], [8, 8]]}
STATES = optuna.trial.TrialState
STORAGE = [None]


@pytest.fixture
def formula(monkeypatch):
    """Returns rise to a level that is highest at a rate of 0.3. ``faults`` end the job of their number."""

    def run(job, send):
        jobs.append(job)
        if fault := faults.get(len(jobs) - 1):
            return fault() if callable(fault) else fault
        level = 1 - abs(at(job.cfg, RATE) - 0.3)
        any(send("row", {"env_step": step, "eval_return": level * step}) for step in range(0, 101, 10))
        return {"solved": False, "env_step": 100, "seconds": 1, "score": level}

    jobs, faults = [], {}
    run_by(run, monkeypatch)
    STORAGE[0] = optuna.storages.InMemoryStorage()  # SQLite would take most of the time
    return jobs, faults


def search(trials, **changes):
    options = {"step": 100, "cfg": {RATE: 0.99}, "space": SPACE, "check_seeds": 2, "workers": 1} | changes
    options.setdefault("storage", STORAGE[0])
    return tune("DQN", "CartPole-v1", trials, folder="a?b%20 #c", **options)


def test_it_finds_the_optimum_prunes_and_checks_on_other_seeds(formula):
    jobs, tuned = formula[0], search(30)
    assert at(jobs[0].cfg, RATE) == 0.99 and at(tuned.cfg, RATE) == pytest.approx(0.3, abs=0.03)
    assert len(tuned.study.get_trials(states=[STATES.PRUNED])) > 5
    assert not {job.seed for job in jobs[:30]} & {job.seed for job in jobs[30:]} and len(jobs) == 34
    winner, start = tuned.check.summaries
    assert (winner.agent, start.agent) == ("tuned", "start") and winner.score > start.score
    agent = ding_like.DQNAgent("CartPole-v1", cfg=tuned.cfg_file)
    assert at(agent.cfg, RATE) == at(tuned.cfg, RATE) and at(agent.cfg, SIZES) in ([4], [8, 8])


@pytest.mark.slow
def test_a_study_goes_on_and_repeats_only_the_trial_that_broke_off(formula):
    jobs, faults = formula
    faults[3] = lambda: signal.raise_signal(signal.SIGINT)
    with pytest.raises(KeyboardInterrupt):
        search(6, storage=None)
    search(6, storage=None)
    rates = [at(job.cfg, RATE) for job in jobs if not job.episodes]
    assert len(rates) == 7 and rates[3] == rates[4] and len(set(rates)) == 6 and Path("a?b%20 #c/study.db").is_file()
    with pytest.raises(ValueError, match="another 'train.step'"):
        search(8, step=200, storage=None)


def test_failures_are_survived_unless_nothing_works(formula):
    formula[1].update(dict.fromkeys(range(3), {"error": "no licence"}))
    with pytest.raises(RuntimeError, match="all failed. no licence"):
        search(3)
    formula[0].clear()
    formula[1].clear()
    formula[1].update({1: {"error": "NaN", "diverged": True}, 2: {"error": "crash"}})
    states = [trial.state for trial in search(4).study.trials[-4:]]
    assert states == [STATES.COMPLETE, STATES.PRUNED, STATES.FAIL, STATES.COMPLETE]


def test_a_whole_cfg_is_a_start_and_the_winner_keeps_its_pace_of_evaluation(formula):
    formula[1].update(dict.fromkeys(range(3), {"error": "no licence"}))
    with pytest.raises(RuntimeError, match="all failed"):
        search(3)  # which gives no results that other settings would spoil
    tuned, period = search(2, cfg=ding_like.DQNAgent("CartPole-v1").cfg), "policy.eval.evaluator.eval_env_steps"
    assert {at(job.cfg, period) for job in formula[0]} == {10} and at(tuned.cfg, period) is None


@pytest.mark.filterwarnings("error::optuna.exceptions.ExperimentalWarning")
def test_keys_are_sampled_jointly_although_the_first_trial_has_none(formula):
    study = search(12).study
    assert study.trials[0].params == {}
    assert study.ask().relative_params.keys() == SPACE.keys()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("last", "is_code"), [(torch.nn.ELU, False), (torch.nn.LeakyReLU(0.3), True)])
def test_choices_may_be_classes_and_modules(last, is_code, formula):
    space = {"policy.model.activation": [torch.nn.Tanh, last]}
    studies = [search(6, space=space).study.study_name for _ in range(2)]
    chosen = {str(at(job.cfg, "policy.model.activation")) for job in formula[0]}
    assert chosen == {"None", "tanh", str(last) if is_code else "elu"} and (studies[0] != studies[1]) == is_code


@pytest.mark.parametrize("key", ["env.kwargs.plugin", "exp_name", SIZES, RATE])
def test_a_stored_study_chooses_only_within_the_space(key, formula):
    distributions = {key: optuna.distributions.CategoricalDistribution(["a:b"])}
    trial = optuna.trial.create_trial(params={key: "a:b"}, distributions=distributions, value=1e9)
    search(1).study.add_trial(trial)
    with pytest.raises(ValueError, match="not in the space"):
        search(2)


def test_a_curve_as_one_number():
    marks = TrialCurve(trial := optuna.create_study().ask(), step=38, period=10)
    for step, value in ((0, 1), (25, 4), (27, 10)):  # the last is an early stop
        marks.add({"env_step": step, "eval_return": value})
    assert marks.value() == (1 * 1 + 2 * 4 + 3 * 10 + 4 * 10) / 10
    assert trial.study.trials[0].intermediate_values == {1: 1, 2: 4, 3: 10, 4: 10}


@pytest.mark.parametrize(
    ("space", "message"),
    [
        ({"policy.nsteps": [1]}, "nearest"),
        ({RATE: [0.1, -1]}, "greater than 0"),
        ({RATE: (0.1, 1)}, "list of choices"),
        ({"seed": [1, 2]}, "no effect"),
        ({"policy.on_policy": [True]}, "no effect"),
        ({"policy.eval.evaluator.eval_freq": [5]}, "no effect"),
        ({}, "at least one"),
    ],
)
def test_a_bad_space_is_refused_at_once(space, message):
    with pytest.raises(ValueError, match=message):
        search(1, space=space)


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_default_spaces_hold_keys_that_count(algorithm):
    schema = ding_like.supported_algo[algorithm].config_class
    for key, values in search_space(algorithm).items():
        for value in values if isinstance(values, list) else (values.low, values.high):
            assert at(read(schema, {key: value}), key) == value


@pytest.mark.slow
def test_real_trials_are_evaluated_at_equal_steps(no_curve):
    options = {"step": 320, "cfg": small_cfg("DQN"), "check_seeds": 1, "episodes": 2, "workers": 1}
    tuned = tune(ding_like.DQNAgent, Noisy, 2, space={"policy.learn.learning_rate": [1e30]}, **options)
    first, second = tuned.study.trials
    rows = ding_like.checkpoint.run_folder.RunFolder("runs/tune/Noisy-DQN/trials/trial_0").rows()
    evaluations = {row["env_step"] / 32: row["eval_return"] for row in rows if "eval_return" in row}
    assert evaluations.pop(0) and first.intermediate_values == pytest.approx(evaluations)
    assert second.state == STATES.PRUNED and "diverged" in second.user_attrs["error"]
    assert json.loads(tuned.cfg_file.read_bytes()) == tuned.cfg and tuned.check.runs[0].env_step == 320


@pytest.mark.parametrize("env", [Noisy, Noisy()], ids=["in a process", "in turn"])
def test_a_pruned_trial_is_ended(env, monkeypatch, no_curve):
    class Waits(ding_like.Callback):
        def on_step(self, run, step):  # so that only the pruner can end it
            if run.env_step > 80 and os.getpid() != caller:
                time.sleep(100)

    caller = os.getpid()
    monkeypatch.setattr(optuna.Trial, "should_prune", lambda trial: True)
    options = {"step": 320, "cfg": small_cfg("DQN"), "callbacks": [Waits()], "folder": "study"}
    with pytest.raises(RuntimeError, match="No trial ran to its end"):
        tune("DQN", env, 1, space={"policy.nstep": [1]}, **options)
    assert ding_like.load("study/trials/trial_0").policy.counters.env_step < 128
