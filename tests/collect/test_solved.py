"""When a task counts as solved. `python -m benchmarks false_stops` measures the same in whole runs."""

import itertools
import time

import numpy as np
import pytest
from helpers import Counting, Noisy, rows, small_agent

import ding_like
from ding_like.collect.episodes import Episode
from ding_like.collect.eval_statistics import confirm
from ding_like.config.common import EnvConfig

pytestmark = pytest.mark.usefixtures("no_curve")


def confirmed(returns, length=1, worst=np.inf, **cfg):
    """The verdict on ``returns``, given in a cycle, and the number of episodes that it took."""
    scores = itertools.cycle(returns)
    verdict, fresh = confirm(lambda numbers: [Episode(next(scores), length) for _ in numbers], EnvConfig(**cfg), worst)
    return verdict, len(fresh)


@pytest.mark.parametrize(("margin", "verdict"), [(2, (True, 16)), (3, (True, 32)), (5, (False, 16))])
def test_the_margin(margin, verdict):
    """Returns of 12.5 ± 4 in turn. The standard error of 16 is 4 / sqrt(15), and the lead is 2.4 of those.

    With 32 episodes it is 3.5, and with the most, 48, it would be 4.3.
    """
    cfg = {"n_confirm_episode": 16, "n_confirm_step": 0, "confirm_margin": margin}
    assert confirmed([16.5, 8.5], stop_value=10, **cfg) == verdict


def test_a_mean_below_the_value_is_given_up_after_a_round():
    assert confirmed([9], stop_value=10) == (False, 16)


@pytest.mark.parametrize(("length", "episodes"), [(500, 48), (250, 80), (1, 1008)])
def test_short_episodes_go_on_until_there_are_enough_steps_or_a_thousand(length, episodes):
    assert confirmed([10], length, stop_value=10) == (True, episodes)


@pytest.mark.parametrize(("worst", "episodes"), [(105, 48), (-55, 80), (-215, 160), (-1e9, 400)])
def test_a_bad_episode_earlier_in_the_run_calls_for_more(worst, episodes):
    """Losses of 160 at a rate of 1 in 16 would bring 105 down to 95, and 80 episodes would show five of them."""
    assert confirmed([105], 500, worst, stop_value=100) == (True, episodes)


@pytest.mark.parametrize(("rate", "length"), [(0.1, 500), (0.03, 500), (0.01, 100)])
def test_rare_losses_are_seldom_missed(rate, length):
    rng, loss = np.random.default_rng(0), 9.75 / rate  # the mean is 5% under 95
    tries = (100 - loss * (rng.random(1100) < rate) for _ in range(200))
    assert sum(confirmed(returns, length, 100 - loss, stop_value=95)[0] for returns in tries) <= 4


def test_the_final_scoring_takes_a_stop_back_and_training_goes_on(caplog):
    class Fickle(Counting):
        lucky = 0

        def reset(self, **options):
            self.reward, Fickle.lucky = float(Fickle.lucky > 0), Fickle.lucky - 1
            return super().reset(**options)

    cfg = {"env.stop_value": 5, "env.n_confirm_episode": 4, "env.n_confirm_step": 0, "env.n_evaluator_episode": 2}
    cfg |= {"policy.eval.evaluator.eval_freq": 1, "policy.collect.n_sample": 16, "policy.compile": False}
    agent = ding_like.A2CAgent(env=Counting, eval_env=Fickle(), cfg=cfg | {"env.collector_env_num": 1})

    class Luck(ding_like.Callback):
        def on_rollout_end(self, run, rollout):
            Fickle.lucky = {16: 2 + 4, 48: 100}.get(run.env_step, 0)

    result = agent.train(160, callbacks=[Luck()])
    assert (result.solved, result.env_step, result.best_eval_value) == (True, 48, 5)
    assert "does not bear the stop value out" in caplog.text and rows(agent)[-1]["eval_episodes"] == 4 + 16


def test_a_cut_episode_is_marked_and_never_solves():
    agent = small_agent("A2C", Counting(9), env__stop_value=1, env__max_eval_steps=4)
    result = agent.train(16)
    assert (result.solved, result.cut, result.best_eval_value, rows(agent)[-1]["eval_cut_share"]) == (False, True, 4, 1)
    assert agent.batch_evaluate(2, 2).cut.tolist() == [True, True]
    data = ding_like.data.load_dataset(agent.collect_data(n_episode=1))
    assert data["truncated"].tolist() == [0, 0, 0, 1] and not data["terminated"].any()
    agent.cfg.env.max_eval_steps = 9
    assert agent.deploy().cut.tolist() == [False]


def test_a_confirmation_does_not_run_on_long_after_the_time_is_up(monkeypatch):
    class Slow(Counting):
        seconds = 0

        def step(self, action):
            Slow.seconds += 0.1
            return super().step(action)

    monkeypatch.setattr(time, "monotonic", lambda: Slow.seconds)
    agent = small_agent("A2C", Slow, env__stop_value=5, env__n_confirm_step=20_000)
    assert not agent.train(16, max_seconds=20, debug=True).solved
    assert Slow.seconds < 100  # not the 500 of 1,000 episodes


def test_a_late_call_scores_its_last_and_its_best_policy_on_few_episodes(monkeypatch):
    class Stalling(Noisy):
        steps = 0

        def step(self, action):
            Stalling.steps += 1
            return super().step(action)

    monkeypatch.setattr(time, "monotonic", lambda: 1000 * (Stalling.steps > 4000))
    small_agent("A2C", Stalling, policy__collect__n_sample=200).train(10**6, max_seconds=20, debug=True)
    assert Stalling.steps <= 4000 + 200 + 3 * 2 * 5  # a rollout, and three evaluations of two episodes
