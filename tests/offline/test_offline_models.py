"""Fitted-Q evaluation, the state VAE and the dynamics ensemble, where the truth is known."""

import gymnasium as gym
import numpy as np
import pytest
import torch
from helpers import Counting, Noisy, random_play, small_offline

from ding_like.offline import MBOPE, BaseAgent, FQEval, LeaEnv, ReplayBuffer, Trainer, load_config, load_dataset

pytestmark = pytest.mark.usefixtures("no_curve")


def trained(data, stage, app=None, **keys):
    config = load_config({"model": {"model_name": "m", "m": {"train_schedule": [stage]}}}, keys, app)
    (trainer := Trainer(BaseAgent(), data, config)).train()
    return trainer.models[stage]


def playing(**policies):
    agent = BaseAgent()
    agent.test_policies = policies
    return agent


# Three states and two actions. The next state 3 is the end.
MOVES = np.array([[[0.2, 0.8, 0, 0], [0, 0, 1, 0]], [[0.5, 0, 0.5, 0], [0, 0, 0, 1]], [[0, 0.5, 0, 0.5], [1, 0, 0, 0]]])
REWARDS = np.array([[1.0, -1], [0, 4], [2, -2]])


class Chain(gym.Env):
    observation_space, action_space = gym.spaces.Discrete(4), gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state = 0
        return 0, {}

    def step(self, action):
        reward, self.state = REWARDS[self.state, action], self.np_random.choice(4, p=MOVES[self.state, action])
        return self.state, reward, self.state == 3, False, {}


def exact_q(policy, discount):
    """``policy`` [3, 2] holds probabilities."""
    to_pairs = (MOVES[:, :, :3, None] * policy).reshape(6, 6)
    return np.linalg.solve(np.eye(6) - discount * to_pairs, REWARDS.ravel()).reshape(3, 2)


@pytest.fixture(scope="module")
def chain_data():
    env = gym.wrappers.TimeLimit(Chain(), 4)  # a cut must not count as an end
    return load_dataset(random_play(env, 30_000), env=env)


@pytest.mark.slow
def test_the_datas_own_values_are_exact(chain_data):
    q = trained(chain_data, "q", **{"train.discount": 0.9, "train.total_train_steps": 3000})
    found = q(np.arange(3).repeat(2), np.tile([0, 1], 3)).reshape(3, 2)
    assert found == pytest.approx(exact_q(np.full((3, 2), 0.5), 0.9), abs=0.1)


@pytest.mark.slow
def test_the_values_of_other_policies_are_exact(chain_data):
    tables = {"main": [0, 1, 0], "cycle": [1, 0, 1], "first": [0, 0, 0]}
    agent = playing(**{name: np.array([*table, 0]).take for name, table in tables.items()})
    found = FQEval("out", agent, chain_data, {"discount": 0.9, "steps": 3000}).eval(0)
    for name, table in tables.items():
        assert found[f"{name}-fqe_value"] == pytest.approx(exact_q(np.eye(2)[table], 0.9)[0, table[0]], abs=0.1)


@pytest.fixture(scope="module")
def pendulum():
    return load_dataset(random_play(gym.make("Pendulum-v1"), 6000), env="Pendulum-v1")


@pytest.mark.slow
def test_the_vae_tells_far_states_from_those_of_the_data(pendulum):
    vae = trained(pendulum, "vae_s", **{"train.total_train_steps": 2000})
    fresh = random_play(gym.make("Pendulum-v1"), 2000, seed=1)["obs"]
    assert (vae(pendulum.obs) <= 1).mean() == pytest.approx(0.99, abs=0.002) and (vae(fresh) <= 1).mean() > 0.95
    assert (vae(fresh * [3, 3, 1]) > 1).all() and (vae(fresh + np.array([0, 0, 30])) > 1).all()


@pytest.mark.slow
def test_the_dynamics_beat_no_change_tenfold_and_evaluate_a_policy(pendulum):
    env = trained(pendulum, "d", **{"train.total_train_steps": 1500})
    fresh = random_play(gym.make("Pendulum-v1"), 1000, seed=1)
    assert env.reset(options={"init_s": fresh["obs"]}).shape == (1000, 3)
    next_obs, reward, done, _ = env.step(fresh["action"])
    error, unchanged = (np.abs(each - fresh["next_obs"]).mean(0) for each in (next_obs, fresh["obs"]))
    assert (10 * error < unchanged).all() and np.abs(reward - fresh["reward"]).mean() < 0.15 and not done.any()

    states, rewards, ends, normals = env.step_raw(fresh["obs"], fresh["action"], with_dist=True)
    assert len(states) == len(rewards) == len(ends) == env.d_num == 5 and not np.allclose(states[0], states[1])
    assert np.mean(rewards, 0) == pytest.approx(reward, abs=1e-4)
    assert (
        (normals[0].mean[:, :3] - torch.tensor(fresh["next_obs"])).abs() < 3 * normals[0].stddev[:, :3]
    ).float().mean() > 0.9

    judge = MBOPE("out", playing(main=lambda obs: np.clip(-obs[:, 2:], -2, 2)), pendulum, env, 10, 0.9, n_starts=50)
    real, total = gym.make("Pendulum-v1").unwrapped, 0
    for obs in judge._starts:
        real.state = np.array([np.arctan2(obs[1], obs[0]), obs[2]])
        total += sum(0.9**step * real.step(np.clip(-real.state[1:], -2, 2))[1] for step in range(10)) / 50
    assert judge.eval(0)["main-model_return"] == pytest.approx(total, rel=0.03)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["prob", "mlp"])
def test_a_learned_env_ends_where_the_real_one_does(kind):
    keys = {"train.total_train_steps": 600, "env.learned.dynamic_module_type": kind}
    trained(load_dataset(random_play(Counting(), 200), env=Counting()), "d", **keys)
    (env := LeaEnv(load_config({"model.model_name": "m"}, keys))).load()
    assert env.action_space == gym.spaces.Discrete(2) and env.reset().tolist() == [[0]]
    steps = [env.step([0]) for _ in range(5)]
    assert [step[2].item() for step in steps] == [False] * 4 + [True] and steps[3][0].item() == pytest.approx(
        4, abs=0.2
    )


def test_known_rules_replace_learned_ones():
    space = gym.spaces.Box(0, 10, (1,))
    data = load_dataset(random_play(Counting(action_space=space), 50), env=Counting(action_space=space))
    app = {"reward_fn": lambda before, s, a, s2: 10 * before + a, "done_fn": lambda before, s, a, s2: s > 2}
    env = trained(data, "d", app, **{"train.total_train_steps": 2})
    env.reset(options={"init_s": [[0.0], [3]]})
    assert env.step([[1], [2]])[2].tolist() == [False, True]
    assert env.step([[7], [9]])[1] == pytest.approx([17, 29])
    with pytest.raises(ValueError, match="needs a reward_fn"):
        LeaEnv({"env.learned.with_reward": False})


def test_mopo_pays_for_its_doubt_and_stops_at_ends():
    agents = [small_offline("MOPO", policy__rollout__penalty=p, policy__rollout__length=1) for p in (0, 2)]
    obs, rewards = torch.tensor(random_play(Noisy(), 20)["obs"]), []
    for agent in agents:
        agent.train(1)
        agent.policy.model.load_state_dict(agents[0].policy.model.state_dict())
        agent.policy.generator.manual_seed(0)
        rewards.append((rows := agent.policy.model_rollout(obs)).reward)
    uncertainty = agent.policy.dynamics.sample(obs, rows.action, torch.Generator()).uncertainty
    assert (uncertainty > 0).all() and (rewards[0] - rewards[1]).tolist() == pytest.approx(
        (2 * uncertainty).tolist(), rel=1e-4
    )

    def first_ends(_, step):
        step["terminated"] = torch.arange(len(step.obs)) == 0

    (agent := small_offline("MOPO")).train(1)
    assert agent.policy.model_rollout(obs[:3], first_ends).discount.tolist() == pytest.approx(
        [0, 0.99, 0.99, 0, 0.99, 0]
    )


@pytest.mark.slow
def test_shuffled_rows_need_their_next_actions():
    arrays = random_play(Counting(50, action_space="continuous"), 300)
    order = np.random.default_rng(0).permutation(300)
    rows = {name: column[order] for name, column in arrays.items()}
    keys = {"train.discount": 0.5, "train.total_train_steps": 500}
    with pytest.raises(ValueError, match="rows in order"):
        trained(rows, "q", **keys)
    rows["reward"], buffer = rows["action"][:, 0], ReplayBuffer(1, 1, 300)
    buffer.add_transitions(
        rows["obs"], rows["action"], rows["next_obs"], np.ones(300), rows["reward"], rows["terminated"]
    )
    assert trained(buffer, "q", **keys)([[5.0]], [[-0.5]]) == pytest.approx(-0.5 + 1, abs=0.15)
