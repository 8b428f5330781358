"""The hooks of ``ding_like.Callback``."""

import numpy as np
import pytest
from helpers import Counting, assert_same, rows, small_agent, small_offline

import ding_like
from ding_like.training.callbacks import HOOKS

pytestmark = pytest.mark.usefixtures("no_curve")


def recorder(stop_at=None):
    """A callback with every hook, and the list of their calls. It stops at the second call of ``stop_at``."""
    calls = []

    def hook(name):
        def record(self, run, *arguments):
            calls.append((name, run.env_step, *arguments))
            return name == stop_at and sum(call[0] == name for call in calls) == 2

        return record

    return type("Recorder", (ding_like.Callback,), {name: hook(name) for name in HOOKS})(), calls


@pytest.mark.parametrize("algorithm", ["DQN", "PPOF"])
def test_the_hooks_come_in_order(algorithm):
    callback, calls = recorder()
    small_agent(algorithm, Counting(length=3)).train(16, callbacks=[callback])
    evaluation = ["on_evaluation", "on_log"]
    rollout = ["on_rollout_start", *["on_step"] * 8, "on_rollout_end"]
    assert [call[0] for call in calls] == ["on_train_start", *evaluation, *rollout, *evaluation, "on_train_end"]
    steps = [call[1:] for call in calls if call[0] == "on_step"]
    assert [env_step for env_step, _ in steps] == list(range(2, 17, 2))
    assert [step.next_obs[0, 0] for _, step in steps] == [1, 2, 3, 1, 2, 3, 1, 2]
    assert [step.terminated[1] for _, step in steps] == [False, False, True] * 2 + [False, False]
    assert calls[1][2].mean == 3


def test_whole_episodes_report_each_step_too():
    callback, calls = recorder()
    result = small_agent("PG", Counting(length=3)).train(1, callbacks=[callback])
    assert sum(len(call[2].reward) for call in calls if call[0] == "on_step") == result.env_step == 9


@pytest.mark.parametrize(("hook", "env_step"), [("on_step", 4), ("on_rollout_start", 16), ("on_rollout_end", 32)])
def test_true_ends_the_run_with_a_last_evaluation(hook, env_step):
    agent = small_agent("DQN")
    assert agent.train(1000, callbacks=[recorder(hook)[0]]).env_step == env_step
    assert rows(agent)[-1]["env_step"] == env_step and "eval_return" in rows(agent)[-1]


def test_a_callback_that_only_watches_changes_nothing():
    plain, watched = (small_agent("SAC", exp_name=name) for name in ("plain", "watched"))
    plain.train(64)
    watched.train(64, callbacks=[recorder()[0]])
    assert_same(plain.policy.state_dict(), watched.policy.state_dict())


def test_changed_rewards_are_learned_from_and_recorded_metrics_are_logged():
    class Bonus(ding_like.Callback):
        def on_rollout_end(self, run, rollout):
            rollout.reward += 2
            run.record("bonus", 2)

    agent = small_agent("DQN", Counting(), policy__nstep=1)
    agent.train(32, callbacks=[Bonus()])
    assert np.unique(agent.components.state.replay.columns.reward[:32]).tolist() == [3]
    assert rows(agent)[-1]["bonus"] == 2 and rows(agent)[-1]["train_return"] == 5


def test_an_offline_agent_says_which_hooks_it_lacks(capsys):
    callback, calls = recorder()
    small_offline("BC").train(5, callbacks=[callback])
    assert {call[0] for call in calls} == {"on_train_start", "on_evaluation", "on_log", "on_train_end"}
    assert "collects no rollouts" in capsys.readouterr().err


def test_a_misspelt_hook_or_a_class_is_refused():
    with pytest.raises(TypeError, match="on_episode_end would never be called"):
        type("Wrong", (ding_like.Callback,), {"on_episode_end": print})
    with pytest.raises(TypeError, match=r"Pass Callback\(\)"):
        small_agent("DQN").train(1, callbacks=[ding_like.Callback])


def test_a_hook_under_stable_baselines3s_name_is_refused_unless_ours_calls_it():
    class Theirs(ding_like.Callback):
        def _on_training_start(self):
            self.called = True

    class Bridged(Theirs):
        def on_train_start(self, run):
            self._on_training_start()

    with pytest.raises(TypeError, match="Theirs._on_training_start .* Here it is on_train_start"):
        small_agent("A2C").train(1, callbacks=[Theirs()])
    small_agent("A2C").train(1, callbacks=[bridged := Bridged()])
    assert bridged.called


@pytest.mark.parametrize("hook", ["on_rollout_start", "on_step", "on_rollout_end"])
def test_an_error_in_a_hook_saves_all_that_has_been_learned(hook):
    def fail(self, run, *_):
        assert run.train_iter < 8, "a slip"

    agent = small_agent("DQN")
    with pytest.raises(AssertionError, match="a slip"):
        agent.train(64, callbacks=[type("Faulty", (ding_like.Callback,), {hook: fail})()])
    loaded = ding_like.load("run", env=agent.env)
    assert (loaded.policy.counters.env_step, loaded.policy.counters.train_iter) == (32, 8)
    assert loaded.resume().env_step == len(loaded.components.state.replay) == 64
