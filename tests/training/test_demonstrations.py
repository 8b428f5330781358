"""``train(demonstrations=...)``."""

import numpy as np
import pytest
from helpers import Counting, Noisy, Target, default_kind, random_play, small_agent, weights

import ding_like

pytestmark = pytest.mark.usefixtures("no_curve")


def record_rewards(agent, monkeypatch):
    batches, preprocess = [], type(agent.policy).preprocess
    monkeypatch.setattr(
        type(agent.policy), "preprocess", lambda self, b: batches.append(b.reward) or preprocess(self, b)
    )
    return batches


@pytest.mark.parametrize("algorithm", ["C51", "DDPG", "DQN", "SAC", "SQL", "TD3"])
@pytest.mark.parametrize(("share", "rows", "priority"), [(None, 4, False), (0.25, 2, True), (0.001, 1, False)])
def test_every_batch_has_its_share(algorithm, share, rows, priority, monkeypatch):
    kind = default_kind(algorithm)
    agent = small_agent(algorithm, Counting(action_space=kind), policy__priority=priority, policy__nstep=2)
    batches = record_rewards(agent, monkeypatch)
    agent.train(48, demonstrations=random_play(Counting(action_space=kind, reward=-1), 30), demo_share=share)
    assert len(batches) == 12 and all(len(batch) == 8 and (batch < 0).sum() == rows for batch in batches)
    agent.train(16)
    assert (batches[-1] > 0).all()


@pytest.mark.slow
def test_an_agent_learns_what_only_the_demonstrations_show():
    class Unpaid(Target):
        def step(self, action):
            obs, _, *rest = super().step(action)
            return obs, 0.0, *rest

    agent = ding_like.DQNAgent(env=lambda: Unpaid("discrete"), eval_env=lambda: Target("discrete"))
    agent.train(8000, demonstrations=random_play(Target("discrete"), 1000))
    assert agent.batch_evaluate(10, 200).eval_value > 0.9


@pytest.mark.slow
def test_compiled_updates_get_the_same_batches():
    agents = [small_agent("DQN", exp_name=str(c), policy__compile=c, policy__priority=True) for c in (False, True)]
    start = weights(agents[0])
    for agent in agents:
        agent.train(96, demonstrations=random_play(Noisy(centre=3), 30))
    assert (weights(agents[1]) - weights(agents[0])).norm() < 0.01 * (weights(agents[0]) - start).norm()


def test_resuming_keeps_them(monkeypatch):
    def interrupt(row):
        if row["env_step"] == 32:
            raise KeyboardInterrupt

    np.savez("demos.npz", **(demos := random_play(Counting(reward=-1), 30)))
    for name, source in (("file", "demos.npz"), ("memory", demos)):
        with pytest.raises(KeyboardInterrupt):
            agent = small_agent("DQN", Counting(), exp_name=name)
            agent.train(64, n_iter_log_show=1, demonstrations=source, callbacks=[interrupt])
    with pytest.raises(ValueError, match=r"resume\(demonstrations="):
        agent.resume()
    batches = record_rewards(agent, monkeypatch)
    agent.resume(demonstrations=demos), ding_like.load("file", env=Counting()).resume()
    assert [(batch < 0).sum() for batch in batches] == [4] * 16


def test_what_cannot_work_is_refused():
    demos = random_play(Noisy(), 10)
    for algorithm, options, message in [
        ("PPOOffPolicy", {"demonstrations": demos}, "only from its own actions"),
        ("DQN", {"demo_share": 0.5}, "Pass those"),
        ("DQN", {"demonstrations": demos, "demo_share": 1}, "between 0 and 1"),
        ("DQN", {"demonstrations": random_play(Counting(), 10)}, "'obs' has rows of shape"),
    ]:
        with pytest.raises(ValueError, match=message):
            small_agent(algorithm).train(16, **options)
