"""Small envs whose right answers are known, and agents small enough to train in a blink."""

import contextlib
import os
import subprocess
import sys
from pathlib import Path

import gymnasium as gym
import numpy as np
import torch

import ding_like
from ding_like.checkpoint.run_folder import RunFolder
from ding_like.config.tree import merge, nest
from ding_like.data.batch import Batch
from ding_like.envs import BaseEnv, BaseEnvTimestep

IMPORT_PATH = os.pathsep.join(map(str, Path(__file__).parents[:2]))  # these helpers, and the ding_like beside them
ALGORITHMS = ding_like.supported_algo_list
SCHEMAS = {name: agent.config_class for name, agent in ding_like.supported_algo.items()}
OFFLINE_SCHEMAS = {
    name: getattr(ding_like, f"{name}Agent").config_class for name in ("BC", "CQL", "IQL", "MOPO", "TD3BC")
}
CONTINUOUS_ONLY = ("DDPG", "SAC", "TD3")
DISCRETE_ONLY = ("C51", "DQN", "SQL")
EITHER = ("A2C", "PG", "PPOF", "PPOOffPolicy")
PAIRS = [(name, "discrete") for name in DISCRETE_ONLY + EITHER] + [(n, "continuous") for n in CONTINUOUS_ONLY + EITHER]
PAIRS += [("SAC", "discrete")]
PAIRS_OF_PARTS = [(name, "multi-discrete") for name in DISCRETE_ONLY + EITHER]
PAIRS_OF_PARTS += [(name, "hybrid") for name in ("A2C", "PPOF", "PPOOffPolicy")]
SPACES = {
    "discrete": gym.spaces.Discrete(2),
    "continuous": gym.spaces.Box(-1, 1, (1,)),
    "multi-discrete": gym.spaces.MultiDiscrete([3, 2]),
    "hybrid": gym.spaces.Tuple([gym.spaces.Discrete(3), gym.spaces.Box(-1, 1, (2,))]),
}


class Counting(gym.Env):
    """Observes 0, 1, 2, ... and ends on reaching ``length``. It insists that actions lie in its space."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 10}

    def __init__(self, length=5, truncate=False, action_space="discrete", reward=1.0):
        self.observation_space = gym.spaces.Box(0, np.inf, (1,))
        self.action_space = SPACES[action_space] if isinstance(action_space, str) else action_space
        self.length, self.truncate, self.reward = length, truncate, reward

    def observe(self):
        return np.array([self.count], np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.count = 0
        return self.observe(), {}

    def step(self, action):
        assert self.action_space.contains(action), action
        self.count += 1
        ends = self.count == self.length
        return self.observe(), self.reward, ends and not self.truncate, ends and self.truncate, {}

    def render(self):
        assert self.render_mode == "rgb_array"
        return np.full((21, 33, 3), 40 * self.count % 256, np.uint8)


class Noisy(Counting):
    """Random observations around ``centre``, and rewards that depend on the action."""

    def __init__(self, centre=0.0, **options):
        super().__init__(**options)
        self.observation_space = gym.spaces.Box(-np.inf, np.inf, (3,))
        self.centre = centre

    def observe(self):
        return (self.centre + self.np_random.normal(size=3)).astype(np.float32)

    def step(self, action):
        obs, _, *rest = super().step(action)
        return (
            obs,
            self.reward
            * (float(np.hstack([*action] if isinstance(action, tuple) else [action]).sum()) + self.np_random.normal()),
            *rest,
        )


class DingCounting(BaseEnv):
    """Written as DI-engine's users write envs: global randomness, array rewards, and its own score."""

    def __init__(self, cfg=None):
        super().__init__(cfg)
        self.observation_space = gym.spaces.Box(-np.inf, np.inf, (2,))
        self.action_space = gym.spaces.Discrete(2)

    def observe(self):
        return np.array([self.count, np.random.rand()], np.float32)

    def reset(self):
        self.count = 0
        return self.observe()

    def step(self, action):
        assert isinstance(action, np.ndarray) and action.shape == (1,)
        self.count += 1
        info = {"eval_episode_return": 40.0, "TimeLimit.truncated": True} if self.count == 4 else {}
        return BaseEnvTimestep(self.observe(), np.array([1.0], np.float32), self.count == 4, info)

    def seed(self, seed, dynamic_seed=True):
        np.random.seed(seed)


def small_cfg(algorithm, **dotted):
    """The preset, with few steps to a cycle. Keys are dotted paths, with ``__`` for the dots."""
    cfg = {"env.collector_env_num": 2, "env.evaluator_env_num": 2, "env.n_evaluator_episode": 2}
    cfg["policy.learn.batch_size"] = 8
    cfg |= {"policy.collect.n_episode": 3} if algorithm == "PG" else {"policy.collect.n_sample": 16}
    if algorithm == "PPOF":
        cfg["policy.learn.epoch_per_collect"] = 2
    if algorithm not in ("A2C", "PG", "PPOF"):
        cfg |= {"policy.learn.update_per_collect": 4, "policy.random_collect_size": 16}
        cfg["policy.other.replay_buffer.replay_buffer_size"] = 200
    return merge(nest(cfg), nest({key.replace("__", "."): value for key, value in dotted.items()}))


def default_kind(algorithm):
    return "continuous" if algorithm in CONTINUOUS_ONLY else "discrete"


def small_agent(algorithm, env=None, *, seed=0, exp_name="run", model=None, policy_state_dict=None, **dotted):
    env = Noisy(action_space=default_kind(algorithm)) if env is None else env
    arguments = {"env_id" if isinstance(env, str) else "env": env, "policy_state_dict": policy_state_dict}
    cfg = small_cfg(algorithm, **dotted)
    return ding_like.supported_algo[algorithm](**arguments, seed=seed, exp_name=exp_name, model=model, cfg=cfg)


def weights(agent):
    return torch.cat([tensor.flatten().float() for tensor in agent.policy.model.state_dict().values()])


def training_state(agent):
    """The policy's state, and what sampling each row of the replay buffer gives."""
    state, replay = agent.policy.state_dict(), agent.components.state.replay
    if replay:
        index = torch.arange(replay.written - len(replay), replay.written) % replay.capacity
        state |= {"replay": replay.state_dict(), "rows": dict(replay.gather(Batch(index=index)))}
    return state


def assert_same(first, second):
    torch.testing.assert_close(first, second, atol=0, rtol=0)


def rows(agent):
    return RunFolder(agent.exp_name).rows()


@contextlib.contextmanager
def start_python(script, **environment):
    """Start a script as a user would: in a new process, with no input. It is killed at the end of the block."""
    Path("script.py").write_text(script)
    environment = {**os.environ, "PYTHONPATH": IMPORT_PATH, **environment}
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "script.py"], **pipes, env=environment, start_new_session=True) as process:
        try:
            yield process
        finally:
            process.kill()


def run_python(script, **environment):
    with start_python(script, **environment) as process:
        done = subprocess.CompletedProcess(script, None, *process.communicate())
    assert process.returncode == 0, done.stderr
    return done


OFFLINE_PAIRS = [(name, kind) for name in ("BC", "CQL", "IQL") for kind in ("discrete", "continuous")]
OFFLINE_PAIRS += [("TD3BC", "continuous"), ("MOPO", "continuous")]


def random_play(env, transitions, seed=0):
    """Arrays under our own names."""
    rows, (obs, _) = [], env.reset(seed=seed)
    env.action_space.seed(seed)
    for _ in range(transitions):
        next_obs, reward, *ends, _ = env.step(action := env.action_space.sample())
        rows.append((obs, action, reward, next_obs, *ends))
        obs = env.reset()[0] if any(ends) else next_obs
    names = ("obs", "action", "reward", "next_obs", "terminated", "truncated")
    return dict(zip(names, map(np.array, zip(*rows, strict=True)), strict=True))


def small_offline(algorithm, kind="continuous", *, data=None, exp_name="run", seed=0, **dotted):
    """``env=None`` leaves it without one."""
    env = dotted.pop("env", Noisy(action_space=kind))
    cfg = {"policy.learn.batch_size": 8, "policy.eval.evaluator.eval_freq": 10, "policy.fqe.steps": 5}
    if algorithm == "MOPO":
        cfg |= {"policy.dynamics.steps": 4, "policy.rollout.starts": 8, "policy.rollout.every": 5}
    cfg = merge(nest(cfg), nest({key.replace("__", "."): value for key, value in dotted.items()}))
    data = random_play(Noisy(action_space=kind), 60) if data is None else data
    return getattr(ding_like, f"{algorithm}Agent")(data, env=env, seed=seed, exp_name=exp_name, cfg=cfg)
