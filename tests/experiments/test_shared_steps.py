"""What candidates of ``solve`` give each other: their steps, and their weights."""

import json
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from formulas import evaluate_at_once
from helpers import Counting, replayed, small_agent

import ding_like
from ding_like.experiments import race, shared_steps
from ding_like.experiments.job import Turn
from ding_like.experiments.turn import take_turn

pytestmark = pytest.mark.usefixtures("no_curve")


class PaysItsAction(Counting):
    def __init__(self):
        super().__init__(length=7, action_space=gym.spaces.Box(0, 100, (1,)))

    def step(self, action):
        obs, _, *rest = super().step(action)
        return obs, float(action[0]), *rest


def turn(agent, steps):
    return take_turn(agent, Turn(1e9, episodes=3), {"step": steps, "callbacks": []}, began=0)


@pytest.fixture(autouse=True)
def at_every_rollout(monkeypatch):
    monkeypatch.setattr(shared_steps, "_SECONDS", 0)


@pytest.mark.parametrize("giver", [{"env__act_scale": True}, {"policy__action_levels": 4}])
def test_replay_gets_anothers_steps_once_in_its_own_units_and_no_return_spans_two_runs(giver):
    turn(small_agent("PPOF", PaysItsAction(), exp_name="runs/giver", env__collector_env_num=4, **giver), 48)
    for steps in (32, 64):
        taker = small_agent(
            "SAC", PaysItsAction(), exp_name="runs/taker", policy__nstep=2, policy__learn__discount_factor=1
        )
        turn(taker, 32)
        rows, replay = replayed(taker), taker.components.state.replay
        assert len(replay) == 48 + steps and taker.policy.counters.env_step == steps
    paid = taker.current_state().actions.to_batch(rows.action.numpy())[:, 0]
    np.testing.assert_allclose(paid, replay.read_array("reward", np.arange(len(replay))), atol=1e-3)
    assert set((rows.next_obs - rows.obs).flatten().tolist()) == {1, 2}


def test_replay_takes_the_newest_steps_and_no_more_than_its_share(monkeypatch):
    monkeypatch.setattr(shared_steps, "_HEAD_START", 4)
    turn(small_agent("PPOF", Counting(100), exp_name="runs/giver"), 160)
    Path("runs/giver", shared_steps.FOLDER, f"{2 * 10**18}.npz").write_text("spoilt")
    turn(taker := small_agent("DQN", Counting(100), exp_name="runs/taker"), 16)
    assert sorted(set(replayed(taker).obs.flatten().tolist())) == [*range(8), *range(70, 80)]


def test_all_candidates_are_scored_on_the_same_seeds():
    class Lottery(Counting):
        def step(self, action):
            obs, _, *rest = super().step(action)
            return obs, self.np_random.random(), *rest

    first, second = (turn(small_agent(name, Lottery(), exp_name=f"runs/{name}"), 32) for name in ("PPOF", "DQN"))
    assert first["returns"] == second["returns"] and len(set(first["returns"])) == 3


def test_only_the_first_turn_evaluates_ahead_of_its_budget():
    cfg = {"env__stop_value": 1000, "policy__eval__evaluator": {"adaptive": True, "eval_freq": 1}}
    for _ in range(2):
        turn(agent := small_agent("PPOF", Counting(100), exp_name="runs/one", **cfg), 64)
    steps = [row["env_step"] for row in agent.run_folder.rows() if "eval_return" in row]
    assert steps == [0, 16, 32, 48, 64, 128]


@pytest.mark.slow
def test_a_stalled_leader_goes_on_from_its_weights_and_may_win(monkeypatch, caplog):
    """The standings are set, so that the outcome depends on no clock."""
    rounds = iter([lambda retry: [retry("PPOF")], lambda _: ["PPOF-then-fine", "ARS"]])
    monkeypatch.setattr(race, "lineup", lambda *arguments: next(rounds)(arguments[-1]))
    monkeypatch.setattr(race.Race, "_is_over", lambda self: self._record.candidates["ARS"].score is not None)
    monkeypatch.setattr(race.Race, "_turn_seconds", lambda self: 0.01)
    monkeypatch.setattr("ding_like.experiments.turn._LEAST_TRAINING", 0.01)
    monkeypatch.setattr(race, "leader_of", lambda entries: "PPOF-then-fine" if "PPOF-then-fine" in entries else "PPOF")
    evaluate_at_once(monkeypatch)
    agent = ding_like.solve(PaysItsAction(), 1e4, exp_name="out")
    entries = json.loads(Path("out/solve.json").read_bytes())["candidates"]
    assert not any(each["error"] for each in entries.values()) and "from the weights of PPOF," in caplog.text
    assert agent.run_folder.rows()[0]["env_step"] == entries["PPOF"]["best_step"]
    assert agent.cfg.policy.learn.learning_rate == 3e-4 and not list(Path("out").rglob("*.npz"))
    assert ding_like.solve(PaysItsAction(), 1e-3, exp_name="out", resume=True).train(64).env_step
