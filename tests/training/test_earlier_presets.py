"""The script that began a run also resumes it, after the presets have changed."""

import pytest
from helpers import small_agent, small_offline

import ding_like
from ding_like.config.presets.base import Presets, when

pytestmark = pytest.mark.usefixtures("no_curve")
RATE = "policy.learn.learning_rate"


def interrupt_after(iterations):
    def interrupt(row):
        if row["train_iter"] > iterations:
            raise KeyboardInterrupt

    return [interrupt]


def with_other_presets(patch, agent_class, settings):
    patch.setattr(agent_class, "presets", Presets(rules=[*agent_class.presets.rules, when(then=settings)]))


@pytest.fixture
def begun(monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        with_other_presets(patch, ding_like.DQNAgent, {RATE: 0.123, "policy.model.encoder_hidden_size_list": [5]})
        small_agent("DQN").train(160, n_iter_log_show=4, callbacks=interrupt_after(8))


def test_the_run_keeps_its_settings_through_two_breaks(begun):
    with pytest.raises(KeyboardInterrupt):
        small_agent("DQN").resume(callbacks=interrupt_after(16))
    agent = small_agent("DQN")
    assert agent.resume().env_step == 160 and agent.cfg.policy.learn.learning_rate == 0.123


@pytest.mark.parametrize("options", [{"policy__learn__learning_rate": 0.5}, {"seed": 1}])
def test_what_the_user_states_must_still_match(begun, options):
    with pytest.raises(ValueError, match="unlike this agent"):
        small_agent("DQN", **options).resume()


def test_an_offline_run(monkeypatch):
    with monkeypatch.context() as patch:
        with_other_presets(patch, ding_like.BCAgent, {RATE: 0.123})
        small_offline("BC").train(10)
    agent = small_offline("BC")
    assert agent.resume().train_iter == 10 and agent.cfg.policy.learn.learning_rate == 0.123


def test_a_run_without_a_preset_keeps_its_unscaled_actions(monkeypatch):
    with monkeypatch.context() as patch:
        with_other_presets(patch, ding_like.TD3Agent, {RATE: 0.123})
        patch.setattr("ding_like.config.resolve.least_settings", lambda task: {})
        small_agent("TD3", preset=False).train(16)
    agent = small_agent("TD3", preset=False)
    assert agent.resume().env_step == 16 and not agent.cfg.env.act_scale
