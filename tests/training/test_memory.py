"""What cannot fit in memory is refused before it is allocated."""

import pytest
from helpers import small_agent

pytestmark = pytest.mark.usefixtures("no_curve")


@pytest.mark.parametrize(
    ("algorithm", "key"),
    [
        *((name, "other.replay_buffer.replay_buffer_size") for name in ("DQN", "SAC", "PPOOffPolicy")),
        ("PPOF", "collect.n_sample"),
        ("TD3", "learn.batch_size"),
    ],
)
def test_what_cannot_fit_in_memory_is_refused_at_once(algorithm, key, scratch):
    with pytest.raises(ValueError, match=f"GB of memory.*Lower cfg.policy.{key}"):
        small_agent(algorithm, **{f"policy.{key}": 10**13}).train()
    assert not list(scratch.iterdir())


@pytest.mark.slow
@pytest.mark.parametrize(
    ("algorithm", "env_id"), [("DQN", "PongNoFrameskip-v4"), ("SAC", "Pendulum-v1"), ("PPOOffPolicy", "Taxi-v4")]
)
def test_the_estimate_of_a_replay_buffers_size(algorithm, env_id):
    cfg = {"policy__other__replay_buffer__replay_buffer_size": 2000, "env__max_eval_steps": 2}
    (agent := small_agent(algorithm, env_id, **cfg)).train(16)
    taken = sum(
        column.nbytes for ring in agent.components.state.replay.rings().values() for column in ring.columns.values()
    )
    assert agent.policy.replay_bytes() == pytest.approx(taken, rel=0.01)
