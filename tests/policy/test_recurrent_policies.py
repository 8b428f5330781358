"""Policies with memory: learning sees the states that acting had, and no state leaves its episode or its env."""

import gymnasium as gym
import numpy as np
import onnxruntime
import pytest
import torch
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from helpers import (
    ALGORITHMS,
    Counting,
    Masked,
    Noisy,
    Sampling,
    assert_same,
    both_ways,
    small_agent,
    training_state,
    weights,
)
from torch import nn

import ding_like
from ding_like.data import load_dataset
from ding_like.model import VAC
from ding_like.model.memory import GRUCell, LSTMCell
from ding_like.policy.common.advantages import as_tensors, compute_returns
from ding_like.policy.ppo import PPOFPolicy
from ding_like.training.callbacks import Callback

pytestmark = pytest.mark.usefixtures("no_curve")


def recurrent(env=None, algorithm="PPOF", memory="gru", **options):
    return small_agent(algorithm, env, policy__model__memory=memory, policy__learn__sequence_length=4, **options)


def spread(agent):
    """A barely trained policy would hardly depend on its state."""
    for parameter in agent.policy.model.parameters():
        parameter.data.normal_(0, 2 / parameter.shape[-1] ** 0.5 if parameter.ndim > 1 else 0.3)
    return agent


class Uneven(Noisy):
    """Episodes of 1 to 7 steps, which end in either way."""

    def reset(self, **options):
        first = super().reset(**options)
        self.length, self.truncate = int(self.np_random.integers(1, 8)), bool(self.np_random.integers(2))
        return first


class Rollouts(Callback):
    def __init__(self):
        self.seen = []

    def on_rollout_end(self, run, rollout):
        self.seen.append(rollout.map(np.copy))


class Summing(nn.Module):
    """Its state is the sum of the first entries of the episode's observations, and that is also its value."""

    recurrent_state_size = 1

    def __init__(self):
        super().__init__()
        self.unused_scale = nn.Parameter(torch.ones(()))

    def recurrent_step(self, obs, state):
        state += obs[:, :1]  # in place, as users may
        return state.clone(), state

    def forward(self, total, mode):
        zero = 0 * self.unused_scale * total
        return {"logit": torch.cat([zero, zero], 1), "value": (total + zero)[:, 0]}


@pytest.mark.parametrize(("ours", "theirs"), [(GRUCell, nn.GRUCell), (LSTMCell, nn.LSTMCell)])
def test_cells_are_torchs(ours, theirs):
    torch.manual_seed(0)
    cell, reference = ours(3, 5), theirs(3, 5)
    cell.input_layer.weight, cell.input_layer.bias = reference.weight_ih, reference.bias_ih
    cell.hidden_layer.weight, cell.hidden_layer.bias = reference.weight_hh, reference.bias_hh
    x, state = torch.randn(4, 3), torch.randn(4, cell.state_size)
    expected = reference(x, state) if ours is GRUCell else torch.cat(reference(x, state.chunk(2, 1)), 1)
    output, next_state = cell(cell.input_layer(x), state)
    torch.testing.assert_close((output, next_state), (expected[:, :5], expected))


def vector_of(make, mode):
    vector = SyncVectorEnv([make] * 3, autoreset_mode=mode)
    return gym.vector.VectorWrapper(vector)  # which keeps it from being taken apart


IMAGE_AND_CATEGORY = spaces.Dict(picture=spaces.Box(0, 255, (6, 6, 3), np.uint8), room=spaces.Discrete(3))
ENVS = {
    **{kind: lambda kind=kind: Uneven(action_space=kind) for kind in ("discrete", "continuous", "multi-discrete")},
    "hybrid with masks": lambda: Masked("info", "hybrid"),
    "masks in a Dict": lambda: Masked("obs"),
    "image and category": lambda: Sampling(IMAGE_AND_CATEGORY),
    "resets in the next step": lambda: vector_of(Uneven, AutoresetMode.NEXT_STEP),
    "resets in the same step": lambda: vector_of(Uneven, AutoresetMode.SAME_STEP),
}


@pytest.mark.parametrize(
    ("env", "memory"), [*((env, "gru") for env in ENVS), ("discrete", "lstm"), ("continuous", "lstm")]
)
def test_every_ratio_is_one_before_a_rollouts_first_update(env, memory, monkeypatch):
    differences = []

    def update(self, batch):  # and so the weights stay, while the normalisers move
        differences.append((self.log_prob_entropy(batch)[0] - batch.log_prob).abs().max().item())
        return {}

    monkeypatch.setattr(PPOFPolicy, "update", update)
    spread(recurrent(ENVS[env](), memory=memory, policy__compile=False)).train(100)
    assert len(differences) > 20 and max(differences) < 1e-3


@pytest.mark.parametrize("env", ["single", AutoresetMode.NEXT_STEP, AutoresetMode.SAME_STEP])
def test_a_state_holds_its_own_episode_and_nothing_else(env):
    env = Uneven() if env == "single" else vector_of(Uneven, env)
    agent = recurrent(env, model=Summing(), env__norm_obs__use_norm=False)
    agent.train(100, callbacks=[rollouts := Rollouts()])
    whole = type(rollouts.seen[0]).joined(rollouts.seen)
    total = np.zeros((whole.obs.shape[1], 1), np.float32)
    for t, valid in enumerate(np.ones_like(whole.truncated) if whole.valid is None else whole.valid):
        assert whole.extras["state"][t][valid] == pytest.approx(total[valid], abs=1e-5)
        total = np.where((whole.terminated[t] | whole.truncated[t])[:, None], 0, total + whole.obs[t, :, :1])
    assert whole.extras["state"].any() and whole.terminated.any() and whole.truncated.any()


@pytest.mark.parametrize(("truncate", "last"), [(True, 1 + 0.5 * 6), (False, 1)])
def test_a_time_limit_is_valued_with_the_state_before_the_reset(truncate, last):
    raw = {"env__norm_obs__use_norm": False, "env__norm_reward__use_norm": False}
    agent = recurrent(Counting(3, truncate), model=Summing(), policy__collect__discount_factor=0.5, **raw)
    agent.train(16, callbacks=[rollouts := Rollouts()])
    policy = agent.policy
    steps = as_tensors(rollouts.seen[0], policy.device)
    rows = compute_returns(steps, policy.value, policy.preprocessor, policy.value_scale, 0, policy.recurrence)
    # The observations are 0, 1, 2 and at the end 3, so the values are 0, 1, 3 and 6.
    assert rows.returns[:6].tolist() == [1 + 0.5 * 1, 1 + 0.5 * 3, last] * 2


def test_a_batch_is_rounded_up_to_whole_sequences():
    agent = recurrent(algorithm="A2C", policy__collect__n_sample=10, policy__learn__batch_size=10)
    assert agent.train(30).train_iter == 3


def test_act_keeps_or_takes_the_state():
    agent = spread(recurrent(Noisy(action_space="continuous"), memory="lstm"))
    episodes = np.random.default_rng(0).normal(size=(2, 5, 3)).astype(np.float32)
    kept = []
    for episode in episodes:
        agent.reset()
        kept.append([agent.act(obs) for obs in episode])
    assert agent.act(episodes[0, 0]) != pytest.approx(kept[0][0], abs=1e-4)  # without a reset

    state = None
    for t in range(5):
        actions, state = agent.act(episodes[:, t], state=state)
        assert actions == pytest.approx(np.array(kept)[:, t], abs=1e-5)
    state[1] = 0
    assert agent.act(episodes[:, 0], state=state)[0][1] == pytest.approx(kept[1][0], abs=1e-5)
    assert agent.act(episodes[:, 0], state=[state[0], None])[0][1] == pytest.approx(kept[1][0], abs=1e-5)
    with pytest.raises(ValueError, match=r"agent.reset\(\)"):
        agent.act(episodes[:, 0])


def test_agents_without_memory_take_the_same_calls():
    agent = small_agent("DQN")
    agent.reset()
    action, state = agent.act(np.ones(3), state=None)
    assert action == agent.act(np.ones(3), state=state)[0] == agent.act(np.ones(3))


@pytest.mark.parametrize("algorithm", [name for name in ALGORITHMS if name not in ("A2C", "PPOF")])
def test_other_agents_refuse(algorithm):
    with pytest.raises(ValueError, match="PPOF and A2C.*frame_stack"):
        small_agent(algorithm, policy__model__memory="gru")
    with pytest.raises(ValueError, match="PPOF and A2C.*frame_stack"):
        small_agent(algorithm, model=Summing())

    assert recurrent(algorithm="A2C", model=lambda cfg: VAC(**cfg)).policy.recurrence


def played(agent, env, seed):
    """An episode's return, as a user's own loop gets it."""
    agent.reset()
    (obs, _), total, ended = env.reset(seed=seed), 0, False
    while not ended:
        obs, reward, *ends, _ = env.step(agent.act(obs))
        total, ended = total + reward, any(ends)
    return total


class Paid(Counting):
    """Pays the action, for 2 to 5 steps. So the return tells the actions, and the length tells the return."""

    def __init__(self):
        super().__init__(action_space=spaces.Box(-9, 9, (1,)))

    def reset(self, *, seed=None, options=None):
        first = super().reset(seed=seed)
        self.length = int(self.np_random.integers(2, 6))
        return first

    def step(self, action):
        obs, _, *rest = super().step(action)
        return obs, float(action[0]), *rest


def test_every_verb_plays_as_act_does():
    agent = spread(recurrent(Paid()))
    by_length = {}
    for seed in range(20):
        total = played(agent, env := Paid(), seed)
        by_length[env.length] = total
    for each in (agent, ding_like.load(agent.save("saved.pt"), env=Paid())):
        result = each.batch_evaluate(env_num=3, n_evaluator_episode=4)
        assert len(set(result.lengths)) > 2
        assert result.returns == pytest.approx([by_length[n] for n in result.lengths], abs=1e-4)
    assert min(abs(agent.deploy().eval_value - total) for total in by_length.values()) < 1e-4
    data = load_dataset(agent.collect_data(env_num=3, n_episode=6))
    first_actions = data.action[data.obs[:, 0] == 0]
    assert len(first_actions) == 6 and np.ptp(first_actions) < 1e-5


@pytest.mark.slow
def test_workers_change_nothing():
    here, apart = (recurrent(Uneven(), exp_name=name) for name in "ab")
    here.train(64)
    apart.train(64, context="fork")
    assert_same(weights(here), weights(apart))


@pytest.mark.slow
@pytest.mark.parametrize(("algorithm", "memory", "kind"), [("PPOF", "lstm", "hybrid"), ("A2C", "gru", "discrete")])
def test_compiled_is_eager(algorithm, memory, kind):
    cfg = {"policy__model__memory": memory, "policy__model__memory_size": 8, "policy__learn__sequence_length": 4}
    both_ways(algorithm, env=Uneven(action_space=kind), steps=64, **cfg)


def test_a_loaded_agent_trains_on_alike():
    agent = recurrent(Uneven())
    agent.train(32)
    loaded = ding_like.load(agent.save("saved.pt"), env=Uneven)
    for each in (agent, loaded):
        each.train(32)
    assert_same(training_state(agent), training_state(loaded))


@pytest.mark.slow
@pytest.mark.parametrize(("suffix", "memory"), [(".onnx", "gru"), (".onnx", "lstm"), (".pt2", "gru")])
def test_an_exported_policy_follows_act_over_whole_episodes(suffix, memory):
    agent = recurrent(env := Noisy(centre=50, length=12, action_space="continuous"), memory=memory)
    agent.train(32)
    path = spread(agent).export(f"policy{suffix}")
    if suffix == ".onnx":
        session = onnxruntime.InferenceSession(path)

        def run(obs, state):
            return session.run(["action", "next_state"], {"obs": obs, "state": state})
    else:
        module = torch.export.load(path).module()

        def run(obs, state):
            return [each.detach().numpy() for each in module(torch.tensor(obs), torch.tensor(state))]

    for seed in range(2):
        agent.reset()
        obs, state = env.reset(seed=seed)[0], np.zeros((1, agent.policy.model.recurrent_state_size), np.float32)
        for _ in range(12):
            action, state = run(obs[None], state)
            assert action[0] == pytest.approx(agent.act(obs), abs=1e-3)
            obs = env.step(action[0])[0]


class Cue(Counting):
    """Shows -1 or 1 at its first step only, and pays for naming that at its last."""

    def __init__(self):
        super().__init__(length=4)
        self.observation_space = spaces.Box(-1, 1, (1,))

    def observe(self):
        if not self.count:
            self.cue = int(self.np_random.integers(2))
        return np.float32([0 if self.count else 2 * self.cue - 1])

    def step(self, action):
        obs, _, ended, *rest = super().step(action)
        return obs, float(ended and action == self.cue), ended, *rest


@pytest.mark.slow
@pytest.mark.parametrize(("agent_class", "memory"), [(ding_like.PPOF, "lstm"), (ding_like.A2CAgent, "gru")])
def test_it_learns_what_only_memory_can(agent_class, memory):
    cfg = {"policy.model.memory": memory, "policy.compile": False, "env.stop_value": 0.95}
    agent = agent_class(env=Cue, cfg=cfg)
    agent.train(6000)
    assert agent.batch_evaluate(n_evaluator_episode=25).eval_value > 0.95
