"""Small envs whose right answers are known, and agents small enough to train in a blink."""

import contextlib
import copy
import functools
import os
import subprocess
import sys
from pathlib import Path
from unittest import mock

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple

import ding_like
from ding_like.checkpoint.run_folder import RunFolder
from ding_like.config.tree import merge, nest
from ding_like.data.batch import Batch
from ding_like.envs import BaseEnv, BaseEnvTimestep, DingEnvWrapper
from ding_like.envs.spaces.actions import Actions

TESTS, ROOT = Path(__file__).parents[:2]
SHARED_DATA = ROOT.resolve().parent / "shared" / "data"  # reference files that are not part of the project
IMPORT_PATH = f"{TESTS}{os.pathsep}{ROOT}"  # these helpers, and the ding_like beside them
ALGORITHMS = ding_like.supported_algo_list
SCHEMAS = {name: agent.config_class for name, agent in ding_like.supported_algo.items()}
OFFLINE_SCHEMAS = {
    name: getattr(ding_like, f"{name}Agent").config_class for name in ("BC", "CQL", "IQL", "MOPO", "ReBRAC", "TD3BC")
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
    cfg |= {"policy.learn.batch_size": 8, "env.n_confirm_step": 0}
    cfg |= {"policy.collect.n_episode": 3} if algorithm == "PG" else {"policy.collect.n_sample": 16}
    if algorithm == "PPOF":
        cfg["policy.learn.epoch_per_collect"] = 2
    if algorithm not in ("A2C", "PG", "PPOF"):
        cfg |= {"policy.learn.update_per_collect": 4, "policy.random_collect_size": 16}
        cfg["policy.other.replay_buffer.replay_buffer_size"] = 200
    return merge(nest(cfg), nest({key.replace("__", "."): value for key, value in dotted.items()}))


def default_kind(algorithm):
    return "continuous" if algorithm in CONTINUOUS_ONLY else "discrete"


def copies(env):
    """A function that makes copies of a single env, so that a test can give many envs by one."""
    is_single = (
        isinstance(env, gym.Env | BaseEnv) and not isinstance(env, DingEnvWrapper) and not hasattr(env, "num_envs")
    )
    return functools.partial(copy.deepcopy, env) if is_single else env


def small_agent(
    algorithm, env=None, *, instance=None, seed=0, exp_name="run", model=None, policy_state_dict=None, **dotted
):
    """It steps copies of ``env``, which are checked only briefly, or else the ``instance`` itself."""
    env = instance or copies(Noisy(action_space=default_kind(algorithm)) if env is None else env)
    arguments = {"env_id" if isinstance(env, str) else "env": env, "policy_state_dict": policy_state_dict}
    cfg = small_cfg(algorithm, **dotted)
    with mock.patch("ding_like.envs.independence.STEPS", 3):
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


def replayed(agent):
    replay = agent.components.state.replay
    return replay.gather(Batch(index=torch.arange(len(replay))))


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


OFFLINE_PAIRS = [(name, kind) for name in ("BC", "CQL", "IQL", "ReBRAC") for kind in ("discrete", "continuous")]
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
    env = copies(dotted.pop("env", Noisy(action_space=kind)))
    cfg = {"policy.learn.batch_size": 8, "policy.eval.evaluator.eval_freq": 10, "policy.fqe.steps": 5}
    if algorithm == "MOPO":
        cfg |= {"policy.dynamics.steps": 4, "policy.rollout.starts": 8, "policy.rollout.every": 5}
    cfg = merge(nest(cfg), nest({key.replace("__", "."): value for key, value in dotted.items()}))
    data = random_play(Noisy(action_space=kind), 60) if data is None else data
    with mock.patch("ding_like.envs.independence.STEPS", 3):
        return getattr(ding_like, f"{algorithm}Agent")(data, env=env, seed=seed, exp_name=exp_name, cfg=cfg)


class Masked(Noisy):
    """Allows a random part of the options, and nothing at an episode's end."""

    def __init__(self, where, kind="discrete"):
        super().__init__(action_space=gym.spaces.Discrete(4, start=2) if kind == "discrete" else kind)
        self.where, self.sizes = where, Actions(self.action_space).discrete_sizes
        if where == "obs":
            parts = {"observation": self.observation_space, "action_mask": gym.spaces.MultiBinary(sum(self.sizes))}
            self.observation_space = gym.spaces.Dict(parts)
        elif where == "method":
            self.action_masks = self.flat_mask

    def flat_mask(self):
        return np.concatenate(self.masks)

    def told(self, obs, *rest):
        rng = self.np_random
        self.masks = [rng.permutation(n) <= rng.integers(n - 1) for n in self.sizes]
        self.masks = [mask & (self.count < self.length) for mask in self.masks]
        obs = {"observation": obs, "action_mask": self.flat_mask()} if self.where == "obs" else obs
        return obs, *rest[:-1], {"action_mask": self.flat_mask().astype(np.int8)} if self.where == "info" else {}

    def reset(self, **options):
        return self.told(*super().reset(**options))

    def step(self, action):
        choices = [action[0]] if isinstance(action, tuple) else action if np.ndim(action) else [action - 2]
        assert all(mask[choice] for mask, choice in zip(self.masks, choices, strict=True)), "forbidden"
        return self.told(*super().step(action))


DTYPES = [np.float16, np.float32, np.float64, np.uint8, np.int8, np.uint16, np.int32, np.int64, np.uint64]
KEYS = ["a", "z", "items", "a.b", "x/y", "", "größe"]


def random_space(rng, actions, depth=0):
    shape = tuple(rng.integers(1, 4, rng.integers(0, 3 if actions else 5)).tolist())
    match rng.integers(7 if depth < 3 else 4):
        case 0:
            return Discrete(int(rng.integers(1, 5)), start=int(rng.integers(-3, 3)))
        case 1:
            return MultiDiscrete(rng.integers(1, 5, shape or 2), start=rng.integers(-3, 3, shape or 2))
        case 2:
            return MultiBinary(list(shape) or 3)
        case 3:
            dtype = DTYPES[rng.integers(len(DTYPES))]
            if not actions and rng.random() < 0.3:
                return Box(0, 255, [(9, 8), (5, 6, 3), (1, 7, 7)][rng.integers(3)], np.uint8)
            low = rng.integers(0, 50, shape)
            return Box(np.array(low, dtype), np.array(low + rng.integers(1, 50, shape), dtype), shape, dtype)
        case 4:
            return Tuple(random_space(rng, actions, depth + 1) for _ in range(rng.integers(1, 3)))
    keys = rng.choice(KEYS, rng.integers(1, 4), replace=False).tolist()
    return Dict([(key, random_space(rng, actions, depth + 1)) for key in keys])


class Sampling(Counting):
    """Observes samples of its space. All copies write their steps in ``log``."""

    log = []

    def __init__(self, observation_space, action_space="discrete"):
        super().__init__(3, action_space=action_space)
        self.observation_space = observation_space

    def observe(self):
        self.observation_space.seed(int(self.np_random.integers(2**31)))
        self.latest = self.observation_space.sample()
        return self.latest

    def step(self, action):
        before, result = self.latest, super().step(action)
        self.log.append(copy.deepcopy({"obs": before, "action": action, "next_obs": result[0]}))
        return result


class Target(Noisy):
    """Pays, one step late, for an action on the side of the first observation."""

    def __init__(self, kind):
        super().__init__(length=2, action_space=gym.spaces.Box(-3, 5, (1,)) if kind == "continuous" else kind)

    def step(self, action):
        self.count += 1
        good = (np.sum(action) > 0.5) == (self.side > 0)
        reward, self.good = self.good * (self.count == 2), good
        return np.float32([self.side, self.count, good]), float(reward), self.count == 2, False, {}

    def reset(self, **options):
        self.side, self.good = super().reset(**options)[0][0], False
        return np.float32([self.side, 0, 0]), {}


def both_ways(algorithm, kind="discrete", steps=120, env=None, model=lambda: None, **cfg):
    """One seed gives both the same observations, noise and batches. The weights must then move alike."""
    agents = []
    for compile in (False, True):
        torch.manual_seed(0)
        own = env or Noisy(action_space=kind)
        agents.append(small_agent(algorithm, own, exp_name=str(compile), model=model(), policy__compile=compile, **cfg))
        start = weights(agents[-1])
        agents[-1].train(steps, n_iter_log_show=4)
    eager, compiled = agents
    assert (weights(compiled) - weights(eager)).norm() < 0.01 * (weights(eager) - start).norm()
    for ours, theirs in zip(rows(compiled), rows(eager), strict=True):
        assert {**ours, "seconds": 0} == pytest.approx({**theirs, "seconds": 0}, rel=0.01, abs=1e-3)
    return eager, compiled
