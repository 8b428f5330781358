"""Plain functions as callbacks, which are given each row of the log."""

import numpy as np
import pytest
from helpers import rows, small_agent, weights

pytestmark = pytest.mark.usefixtures("no_curve")


def test_callbacks_see_every_row_and_only_true_stops():
    seen, agent = [], small_agent("DQN")
    stops = [lambda row: 1, lambda row: np.int64(row["env_step"]) >= 48]
    assert agent.train(160, n_iter_log_show=1, callbacks=[*stops, seen.append]).env_step == 48
    assert [row["env_step"] for row in rows(agent)] == [0, 16, 32, 48] and "eval_return" in rows(agent)[-1]
    assert [*seen[:3], seen[-1]] == [pytest.approx(row) for row in rows(agent)]
    assert agent.resume().env_step == 48
    with pytest.raises(TypeError, match="callbacks must be a list of functions"):
        agent.train(callbacks=print)


def test_a_callback_may_use_the_agent_but_not_change_it():
    plain, agent = small_agent("DQN", exp_name="plain"), small_agent("DQN")

    def use(row):
        agent.cfg.policy.learn.learning_rate = 0.5
        agent.batch_evaluate(), agent.save("a"), agent.act(np.ones(3), False)
        for verb in (lambda: agent.best, agent.train, agent.resume):
            with pytest.raises(RuntimeError, match="while it trains"):
                verb()

    plain.train(48), agent.train(48, n_iter_log_show=1, callbacks=[use])
    assert weights(agent).equal(weights(plain))
