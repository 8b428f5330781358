"""Long and endless episodes, their lengths, and the score of random play."""

import gymnasium as gym
import pytest
from helpers import Counting, Masked, rows, small_agent, weights

import ding_like

pytestmark = pytest.mark.usefixtures("no_curve")
FEW_UPDATES = {"policy.collect.n_sample": 1000, "policy.learn.batch_size": 1000, "policy.compile": False}


class Metered(gym.Env):
    """Pays the action, and counts the steps of all its copies."""

    observation_space, action_space = gym.spaces.Box(0, 1, (1,)), gym.spaces.Discrete(2)
    obs = observation_space.low
    steps = 0

    def __init__(self, length=-1):
        self.length = length

    def reset(self, *, seed=None, options=None):
        self.count = 0
        return self.obs, {}

    def step(self, action):
        Metered.steps += 1
        self.count += 1
        return self.obs, float(action), False, self.count == self.length, {}


def test_an_episode_beyond_ten_thousand_steps_is_scored_whole():
    result = ding_like.DQNAgent(env=Metered(10_001), cfg={"policy.model.encoder_hidden_size_list": [2]}).deploy()
    assert result.lengths.tolist() == [10_001] and not result.cut.any()


def test_an_endless_env_is_evaluated_within_the_budget_and_still_has_a_curve():
    agent = ding_like.A2CAgent(env=Metered, cfg=FEW_UPDATES | {"env.collector_env_num": 50})
    Metered.steps = 0
    result = agent.train(20_000, debug=True)
    assert Metered.steps - result.env_step <= 4000 and result.cut
    assert sum(0.4 < row.get("train_reward_per_step", 0) <= 1 for row in rows(agent)) == 20
    last = rows(agent)[-1]
    assert last["eval_episode_length"] == last["random_episode_length"] == 100 and last["eval_cut_share"] == 1
    assert last["random_return"] == pytest.approx(50, abs=20)


def test_an_instance_is_not_cut_for_an_evaluation_before_training_has_seen_an_end():
    sizes = []

    class Sizes(ding_like.Callback):
        def on_rollout_end(self, run, rollout):
            sizes.append(rollout.size)

    agent = small_agent("A2C", instance=Metered(), policy__eval__evaluator__eval_freq=1)
    agent.train(48, callbacks=[Sizes()])
    assert sizes == [16] * 3 and agent.env.unwrapped.count == 100


def test_an_env_that_ends_its_own_episodes_is_scored_whole_before_training_sees_an_end():
    agent = small_agent("A2C", Metered(300))
    assert not agent.train(16).cut
    assert [(row["eval_episode_length"], row["eval_cut_share"]) for row in rows(agent)] == [(300, 0)] * 2


@pytest.mark.parametrize("algorithm", ["A2C", "PG"])
@pytest.mark.parametrize("vector", [False, True])
def test_lengths_and_the_reward_per_step(algorithm, vector):
    def make():  # a vector env spends a step on each reset, which belongs to no episode
        return gym.vector.SyncVectorEnv([lambda: Counting(7, reward=2.0)] * 2) if vector else Counting(7, reward=2.0)

    (agent := small_agent(algorithm, make)).train(64)
    row = rows(agent)[-1]
    assert [row[f"{kind}_episode_length"] for kind in ("train", "eval", "random")] == [7] * 3
    assert (row["train_reward_per_step"], row["random_return"]) == (2, 14)


def test_random_play_keeps_to_the_masks_and_leaves_training_as_it_was(monkeypatch):
    def trained(episodes):
        monkeypatch.setattr("ding_like.collect.eval_schedule.EvalBudget.for_baseline", lambda _: episodes)
        (agent := small_agent("A2C", instance=Masked("info"))).train(32)
        assert rows(agent)[0]["random_episodes"] == episodes
        return weights(agent)

    assert trained(1).equal(trained(9))
