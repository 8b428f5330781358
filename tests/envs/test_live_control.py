"""``agent.envs``: reaching every copy of the env."""

import threading

import gymnasium as gym
import pytest
from helpers import Counting, rows, small_agent, small_offline

import ding_like
from ding_like.data import load_dataset

pytestmark = pytest.mark.usefixtures("no_curve")


class Raising(Counting):
    def raise_by(self, amount):
        self.reward += amount
        return self.reward

    def progress(self):
        return self.count


class Locked(Raising):
    def __init__(self):
        super().__init__()
        self.lock = threading.Lock()


class Forwarding(gym.Wrapper):
    def __getattr__(self, name):
        return getattr(vars(self).get("env"), name)


def at_second_rollout(act):
    class Once(ding_like.Callback):
        def on_rollout_start(self, run):
            if run.env_step == 20:
                act()

    return Once()


def agent_on(env, **dotted):
    return small_agent("DQN", env, policy__nstep=1, policy__collect__n_sample=20, **dotted)


@pytest.mark.parametrize("context", [None, "fork"])
@pytest.mark.parametrize("form", [Raising, Raising(), Forwarding(Raising())], ids=["class", "instance", "wrapped"])
def test_a_callbacks_edits_reach_open_and_later_copies(form, context):
    agent = agent_on(form)
    answers = []

    def edit():
        agent.envs.set_attr("reward", 2.0)
        answers.append(agent.envs.call("raise_by", amount=1, only="eval"))
        answers.append(agent.envs.get_attr("reward"))

    result = agent.train(40, context=context, callbacks=[at_second_rollout(edit)])
    assert answers == [(3, 3), (2, 2, 3, 3)] and agent.envs.get_attr("reward") == (2, 2, 3, 3)
    assert agent.components.state.replay.columns.reward[:40].tolist() == [1] * 20 + [2] * 20
    assert rows(agent)[-1]["eval_return"] == result.best_eval_value == 15
    assert agent.batch_evaluate().eval_value == agent.deploy().eval_value == 15
    assert load_dataset(agent.collect_data(n_episode=1)).reward.sum() == 10


def test_a_list_gives_each_env_its_value():
    agent = agent_on(Raising)
    agent.envs.set_attr("reward", [1.0, 2.0], only="train")
    assert agent.envs.get_attr("reward") == (1, 2, 1, 1)
    agent.train(20)
    assert sorted(agent.components.state.replay.columns.reward[:20].tolist()) == [1] * 10 + [2] * 10
    with pytest.raises(ValueError, match="needs 4, and not 3"):
        agent.envs.set_attr("reward", [1, 2, 3])


def test_the_one_instance_is_changed_once():
    env = Locked()
    agent = agent_on(env)
    assert agent.envs.call("raise_by", 1) == (2,)
    agent.train(40, callbacks=[at_second_rollout(lambda: agent.envs.call("raise_by", 1))])
    assert agent.batch_evaluate().eval_value == 5 * env.reward
    with pytest.raises(ValueError, match="Pass eval_env="):
        agent.envs.set_attr("reward", 5, only="train")


def test_a_native_vector_env_and_an_offline_agent_take_edits():
    agent = agent_on(gym.make_vec("CartPole-v1", 2, "vector_entry_point"))
    agent.envs.set_attr("max_episode_steps", 3)
    assert agent.batch_evaluate().eval_value == 3
    offline = small_offline("BC")
    offline.envs.set_attr("reward", 0.0)
    assert offline.train(2).best_eval_value == 0


@pytest.mark.parametrize("context", [None, "fork"])
def test_a_failed_request_is_named_and_breaks_nothing(context):
    agent = agent_on(Raising)

    def ask():
        with pytest.raises(ValueError, match="Raising and its wrappers have no attribute 'levle'"):
            agent.envs.get_attr("levle")
        with pytest.raises((TypeError, RuntimeError), match="amount"):
            agent.envs.call("raise_by")
        assert agent.envs.call("progress", only="train") == (0, 0)

    assert agent.train(40, context=context, callbacks=[at_second_rollout(ask)]).env_step == 40
    assert agent.train(20).env_step == 60  # though a new copy has no `count` yet


def test_repeated_values_do_not_pile_up():
    agent = agent_on(Raising)
    for value in range(100):
        agent.envs.set_attr("reward", value)
    assert len(agent.components.train_edits._history) == 1 and agent.envs.get_attr("reward")[0] == 99


def test_a_change_to_agent_env_during_training_is_remarked_on(capsys):
    agent = agent_on(Raising())
    agent.train(20, callbacks=[lambda _: setattr(agent.env, "reward", 5.0)])
    assert "Use agent.envs.set_attr" in capsys.readouterr().err
