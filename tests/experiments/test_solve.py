"""``solve``: its candidates, its race on a pool of scripted runs, and whole calls."""

import json
import signal
import time
from pathlib import Path
from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import pytest
from formulas import evaluate_at_once
from helpers import Counting, Noisy, Sampling, Target, assert_same, start_python, weights

import ding_like
from ding_like.envs.factory import EnvFactory
from ding_like.experiments import race
from ding_like.experiments.candidates import candidates_for
from ding_like.experiments.job import Job, agent_class
from ding_like.experiments.probe import Probe, probe
from ding_like.experiments.race import Entry, Race, Record, room_for_candidates

pytestmark = pytest.mark.usefixtures("no_curve")
DENSE = {"step_seconds": 1e-5, "episode_length": 50, "has_task_reward": True, "reward_gap": 1}
GRID = gym.spaces.Box(0, 1, (6, 6, 3), bool)


def candidates(env, **seen):
    return candidates_for(EnvFactory(env), Probe(**DENSE | seen))


@pytest.mark.parametrize(
    ("env", "seen", "first"),
    [
        (Noisy(), {}, ["PPOF", "DQN", "PPOF-short-horizon"]),
        (Noisy(action_space="continuous"), {"reward_gap": 40}, ["PPOF", "SAC", "PPOF-long-horizon"]),
        (Noisy(action_space="hybrid"), {"has_task_reward": False}, ["PPOF", "PPOF-long-horizon"]),
        (Noisy(), {"step_seconds": 0.01}, ["DQN-sample-efficient"]),
        (Sampling(GRID), {}, ["PPOF", "DQN", "PPOF-flat-input"]),
    ],
)
def test_the_spaces_and_the_probe_order_the_candidates_and_each_fits(env, seen, first):
    found = candidates(env, **seen)
    assert list(found)[: len(first)] == first
    for name, cfg in found.items():
        agent_class(name.partition("-")[0])(env=env, cfg=cfg)


@pytest.mark.parametrize(("step_seconds", "margin"), [(1e-5, 3), (0.01, 2)])
def test_a_stop_is_confirmed_cautiously_unless_steps_are_slow(step_seconds, margin):
    cfg = candidates(Noisy(), step_seconds=step_seconds)["DQN"]
    assert ding_like.DQNAgent(env=Noisy(), cfg=cfg).cfg.env.confirm_margin == margin


def test_what_the_probe_sees_of_a_counting_env():
    seen = probe(EnvFactory(Counting(7, truncate=True)), 60)
    assert (round(seen.episode_length), seen.has_task_reward, seen.reward_gap) == (7, False, 1)


def test_more_time_and_more_workers_make_room_for_more_candidates():
    assert [room_for_candidates(*each) for each in [(60, 2), (300, 2), (300, 1)]] == [2, 8, 4]


class ScriptedPool:
    """Two workers on a clock of its own. Each candidate scores what ``curves`` gives for its seconds of training."""

    def __init__(self, curves, monkeypatch, goal=np.inf, breaks_at=np.inf, untrained=-np.inf):
        self.curves, self.goal, self.breaks_at = curves, goal, breaks_at
        self.now, self.trained = 0.0, dict.fromkeys(curves, 0.0)
        monkeypatch.setattr(race, "time", SimpleNamespace(monotonic=lambda: self.now))
        monkeypatch.setattr(Race, "_score_of", lambda _, name: self.score(name))
        monkeypatch.setattr(Race, "_untrained_score_of", lambda *_: untrained)

    def score(self, name):
        return self.curves[name](self.trained[name]) if self.trained[name] else None

    def width(self, job):
        return 2

    def run(self, jobs, on_end, until):
        for number, job in enumerate(jobs):
            if until():
                return
            if self.now > self.breaks_at:
                self.breaks_at = np.inf
                raise KeyboardInterrupt
            self.now += job.turn * (number % 2 == 0)
            if not self.curves[name := job.folder.name]:
                on_end(job, {"error": "It is broken."})
                continue
            self.trained[name] += job.turn
            on_end(job, {"solved": self.score(name) >= self.goal, "env_step": 1})

    def race(self, max_seconds=300):
        path = Path("solve.json")
        entries = {name: Entry("SAC" if name.startswith("sac") else "PPOF", {}) for name in self.curves}
        record = Record.read(path) if path.exists() else Record({}, entries, list(entries))
        jobs = {name: Job(ding_like.PPOF, None, 0, {}, {}, folder=Path(name)) for name in entries}
        return Race(record, path, jobs, self, max_seconds).run()


LEVELS = {name: lambda seconds, level=level: level + seconds / 1000 for level, name in enumerate("abcdefg")}


@pytest.mark.parametrize("breaks_at", [np.inf, 40, 120])
def test_the_weak_are_dropped_and_the_best_get_the_time_also_after_a_break(breaks_at, monkeypatch):
    pool = ScriptedPool(LEVELS | {"late": lambda seconds: 5.2 + seconds / 50}, monkeypatch, breaks_at=breaks_at)
    if breaks_at < np.inf:
        with pytest.raises(KeyboardInterrupt):
            pool.race()
        pool.now += 1000  # which does not count
    assert pool.race() == "late"
    assert 280 < pool.now % 1000 <= 300
    assert pool.trained["a"] <= 25 < pool.trained["f"] < 70 and min(pool.trained["g"], pool.trained["late"]) > 150


def test_the_best_of_each_algorithm_stays(monkeypatch):
    assert ScriptedPool(LEVELS | {"sac": lambda seconds: 10 * (seconds > 100) - 1}, monkeypatch).race() == "sac"


def test_the_second_best_of_a_slow_algorithm_gets_a_second_turn(monkeypatch):
    slow = {"sac": lambda seconds: -1, "sac-long": lambda seconds: 12 * (seconds > 30) - 2}
    assert ScriptedPool({name: LEVELS[name] for name in "abcdef"} | slow, monkeypatch).race() == "sac-long"


@pytest.mark.parametrize(("untrained", "winner"), [(7, "first"), (-1, "g")])
def test_scores_that_an_untrained_policy_gets_drop_no_promising_candidate(untrained, winner, monkeypatch):
    curves = {"first": lambda seconds: 10 * (seconds > 100)} | LEVELS
    assert ScriptedPool(curves, monkeypatch, untrained=untrained).race() == winner


def test_a_solved_task_ends_the_race(monkeypatch):
    pool = ScriptedPool(LEVELS, monkeypatch, goal=2)
    assert pool.race() == "c" and not pool.trained["e"]


def test_a_failed_candidate_is_passed_over_and_if_all_fail_the_error_is_named(monkeypatch):
    assert ScriptedPool({"broken": None, "a": LEVELS["a"]}, monkeypatch).race() == "a"
    Path("solve.json").unlink()
    with pytest.raises(RuntimeError, match="No candidate could be trained. It is broken."):
        ScriptedPool({"broken": None}, monkeypatch).race()


def test_the_cfg_file_repeats_the_run(monkeypatch):
    evaluate_at_once(monkeypatch)
    agent = ding_like.solve(Noisy, 20, seed=3, exp_name="out", cfg={"env.stop_value": -100})
    again = type(agent)(env=Noisy, seed=3, exp_name="again", cfg="out/solve_cfg.json")
    assert again.train().solved and again.policy.counters.train_iter
    assert_same(*(weights(ding_like.load(folder)) for folder in ("out", "again")))


def test_candidates_take_turns_on_an_instance(monkeypatch, caplog):
    monkeypatch.setattr(race, "SHORTEST_TURN", 0.5)
    monkeypatch.setattr("ding_like.experiments.solving.SHORTEST_TURN", 0.5)
    monkeypatch.setattr("ding_like.experiments.worker._LEAST_TRAINING", 0.1)
    monkeypatch.setattr(race.Race, "_is_over", lambda self: False)  # however slow the machine is
    evaluate_at_once(monkeypatch)
    env = Counting(reward=3.0)
    env.handle = (n for n in ())  # which can be neither copied nor pickled
    assert ding_like.solve(env, 3, exp_name="out", workers=2).batch_evaluate().eval_value == 15
    record = json.loads(Path("out/solve.json").read_bytes())
    assert {name: each["score"] for name, each in record["candidates"].items()} == {"PPOF": 15, "DQN": 15}
    assert len(record["running"]) == 1 and "take turns in this process" in caplog.text


@pytest.mark.slow
def test_a_race_goes_on_after_ctrl_c_and_gives_an_ordinary_agent(caplog):
    call = """
import ding_like, helpers
ding_like.solve(lambda: helpers.Target("continuous"), cfg={"env.stop_value": 0.9}, workers=2)
"""
    with start_python(call) as process:
        while not any(Path().glob("*-solve/solve_candidates/*/ckpt/latest.pth.tar")):
            assert process.poll() is None, process.communicate()
            time.sleep(0.05)
        process.send_signal(signal.SIGINT)
        assert "KeyboardInterrupt" in process.communicate()[1]
    (folder,) = Path().glob("*-solve")
    assert json.loads((folder / "solve.json").read_bytes())["winner"] is None

    for _ in range(2):  # the second call finds the work done
        agent = ding_like.solve(lambda: Target("continuous"), cfg={"env.stop_value": 0.9}, workers=2, resume=True)
    assert agent.batch_evaluate(2, 50).eval_value > 0.85 and agent.train(64).env_step
    assert "Candidates:" not in caplog.text and len(list(Path().glob("*-solve*"))) == 1
    assert ding_like.load(folder).act(np.float32([1, 0, 0]))[0] > 0.5


def test_another_call_in_the_folder_starts_anew_and_loses_nothing(caplog, monkeypatch):
    evaluate_at_once(monkeypatch)
    first = ding_like.solve(Noisy, 0.2, exp_name="out")
    ding_like.solve(Noisy, 0.2, exp_name="out", seed=1)
    (earlier,) = Path().glob("out_*")
    assert "'seed' differs" in caplog.text and (earlier / "solve.json").is_file()
    assert_same(weights(ding_like.load(earlier / "ckpt" / "eval.pth.tar")), weights(first))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"max_seconds": 0}, "max_seconds"),
        ({"cfg": {"policy.learn.batch_size": 8}}, "only keys of env, not 'policy.learn.batch_size'"),
        ({"env": "CartPol-v1"}, "CartPole"),
        ({"env": Noisy(), "backend": "ray"}, "'ray' cannot be used, since Noisy is one instance"),
        ({"backend": "slurm"}, "'local' or 'ray'"),
    ],
)
def test_refusals_leave_no_folder(arguments, message):
    with pytest.raises(ValueError, match=message):
        ding_like.solve(**{"env": Noisy} | arguments)
    assert not any(Path().iterdir())


def test_a_damaged_record_is_named():
    Path("out").mkdir()
    Path("out/solve.json").write_text('{"format_version": 1}')
    with pytest.raises(ValueError, match="solve.json is damaged"):
        ding_like.solve(Noisy, exp_name="out")
