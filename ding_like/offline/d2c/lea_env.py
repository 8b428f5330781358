"""A learned model of an env, which steps a batch of states at once."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ding_like.config.offline import DynamicsConfig
from ding_like.config.tree import ConfigError
from ding_like.data.batch import Batch
from ding_like.data.datasets.columns import take
from ding_like.data.datasets.dataset import Dataset
from ding_like.envs.spaces.actions import Actions
from ding_like.envs.spaces.env_spaces import EnvSpaces
from ding_like.offline.d2c.model_files import read_model, restore_model
from ding_like.offline.d2c.settings import member, read_config
from ding_like.offline.models.dynamics import Dynamics
from ding_like.utils.arrays import to_numpy
from ding_like.utils.errors import RunError, UsageError
from ding_like.utils.files import working_directory


class AppRules:
    """The user's ``reward_fn`` and ``done_fn`` from ``app_config``, which override a dynamics model's predictions."""

    def __init__(self, config: Any) -> None:
        cfg, app = read_config(config)
        with_reward = cfg.env.learned.with_reward
        reward_fn = member(app, "reward_fn")
        if with_reward is False and reward_fn is None:
            raise ConfigError("env.learned.with_reward is False, so app_config needs a reward_fn.")
        functions = {"reward": None if with_reward else reward_fn, "terminated": member(app, "done_fn")}
        self.functions = {column: function for column, function in functions.items() if function is not None}

    def fingerprint(self, data: Dataset, steps: int) -> dict[str, float]:
        """A checksum of each function's outputs on so many of the data's steps, to detect that it has changed."""
        rows = take(data, np.linspace(0, len(data) - 1, steps).astype(int))
        arguments = rows.action[::-1].copy(), rows.obs, rows.action, rows.next_obs
        values = {column: to_numpy(function(*arguments)).ravel() for column, function in self.functions.items()}
        return {column: float(f"{each @ np.linspace(1, 2, len(each)):.6g}") for column, each in values.items()}

    def apply(self, actions: Actions, previous: Tensor, step: Batch) -> None:
        """Overwrite ``step``'s reward and termination. The functions get NumPy arrays, in the env's units."""
        for column, function in self.functions.items():
            previous_action = actions.split(to_numpy(previous))[0]
            action = actions.split(to_numpy(step.action))[0]
            values = to_numpy(function(previous_action, to_numpy(step.obs), action, to_numpy(step.next_obs)))
            if values.size != len(action) or not np.isfinite(values).all():
                name = "reward_fn" if column == "reward" else "done_fn"
                raise UsageError(f"{name} must give a finite number for each of {len(action)} rows, not {values!r}.")
            step[column] = torch.as_tensor(values.reshape(-1)).to(step[column])


class LeaEnv:
    """A learned env: the dynamics model of the stage ``d``, which steps a batch of states in the env's units.

    ``load`` reads what that stage has saved; a Trainer calls it.
    """

    def __init__(self, config: Any) -> None:
        self._cfg = read_config(config)[0]
        self._start = working_directory()
        self._rules = AppRules(config)
        self.prefix: Path | None = None  # of the model's file, if a Trainer has set it
        self._dynamics: Dynamics | None = None
        self._state: Tensor | None = None
        self._previous_action: Tensor | None = None
        self._generator = torch.Generator().manual_seed(self._cfg.train.seed)

    def load(self) -> None:
        """Read the dynamics model that a Trainer with this config has saved."""
        if not (self.prefix or self._cfg.model.model_name or self._cfg.train.dynamics_ckpt_dir):
            raise ConfigError("LeaEnv needs model.model_name or train.dynamics_ckpt_dir to find its model.")
        path = Path(f"{self.prefix or self._cfg.prefix('d', '', self._start)}.pth")
        stored = read_model(path, "d")
        self._env_spaces = env_spaces = EnvSpaces.rebuild(stored)
        self._actions = actions = Actions(env_spaces.action_space, stored["act_scale"])
        cfg = DynamicsConfig.parse(stored["cfg"])
        cpu = torch.device("cpu")
        with torch.random.fork_rng([]):
            model = Dynamics(cfg, env_spaces.observations, actions.continuous_dim, cpu, False, actions.discrete_sizes)
        restore_model(model, stored, path)
        self._dynamics = model

    @property
    def dynamics(self) -> Dynamics:
        if self._dynamics is None:
            raise RunError("This LeaEnv has no model yet. Train the stage 'd', or call load().")
        return self._dynamics

    @property
    def d_num(self) -> int:
        """How many members of the ensemble are used: its elites."""
        return self.dynamics.cfg.elites

    @property
    def observation_space(self) -> Any:
        return self.dynamics and self._env_spaces.observation_space  # `dynamics` raises if nothing is loaded

    @property
    def action_space(self) -> Any:
        return self.dynamics and self._env_spaces.action_space

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> np.ndarray:
        """Start from the batch of states ``options['init_s']``, or else from the start of an episode in the data."""
        if seed is not None:
            self._generator.manual_seed(seed)
        if (options or {}).keys() - {"init_s"}:
            raise UsageError(f"The only option is 'init_s', unlike {list(options or {})}.")
        starts = self.dynamics.starts
        drawn = starts[torch.randint(len(starts), (1,), generator=self._generator)]
        self._state = self._states((options or {}).get("init_s", drawn))
        self._previous_action = None
        return self._state.numpy().copy()

    def step(self, a: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray, dict[str, Any]]:
        """Step each state: the next state is a random elite's mean, and the reward is the mean over the elites.

        Returns the next states, the rewards, the terminations and an empty info.
        """
        obs = self._state
        if obs is None:
            raise RunError("Call reset() before step().")
        action = self._action(a, len(obs))
        rows = torch.arange(len(obs))
        mean, _, terminated = self.dynamics.predict(obs, action)
        chosen = torch.randint(self.d_num, (len(obs),), generator=self._generator)
        reward = mean[..., -1].mean(0)
        step = self._step(obs, action, mean[chosen, rows], reward, terminated[chosen, rows], self._previous_action)
        self._state = step.next_obs
        self._previous_action = action
        return step.next_obs.numpy().copy(), step.reward.numpy(), step.terminated.numpy(), {}

    def step_raw(self, s: Any, a: Any, with_dist: bool = False) -> tuple[list[Any], ...]:
        """Every elite's prediction: lists of next states, rewards and terminations, with an entry for each elite.

        ``with_dist`` adds a list of normal distributions over rows of the next state and then the reward.
        """
        obs = self._states(s)
        action = self._action(a, len(obs))
        mean, sigma, terminated = self.dynamics.predict(obs, action)
        steps = [
            self._step(obs, action, elite_mean, elite_mean[:, -1], elite_terminated, None)
            for elite_mean, elite_terminated in zip(mean, terminated, strict=True)
        ]
        lists = tuple([step[name].numpy() for step in steps] for name in ("next_obs", "reward", "terminated"))
        normals = [torch.distributions.Normal(*pair, validate_args=False) for pair in zip(mean, sigma, strict=True)]
        return (*lists, normals) if with_dist else lists

    def _step(
        self, obs: Tensor, action: Tensor, mean: Tensor, reward: Tensor, terminated: Tensor, previous: Tensor | None
    ) -> Batch:
        step = Batch(
            obs=obs, action=action, next_obs=mean[:, :-1].reshape(obs.shape), reward=reward, terminated=terminated
        )
        self._rules.apply(self._actions, action if previous is None else previous, step)
        return step

    def _states(self, states: Any) -> Tensor:
        array = to_numpy(states)
        shape = self.dynamics.shape
        if array.shape[1:] != shape:
            raise UsageError(f"Expected a batch of states of shape {shape}, but got {array.shape}.")
        return torch.tensor(array, dtype=torch.float32)

    def _action(self, actions: Any, rows: int) -> Tensor:
        array = to_numpy(actions)
        if array.size != rows * np.prod(self.action_space.shape):
            raise UsageError(f"Expected {rows} actions of {self.action_space}, but got shape {array.shape}.")
        return torch.as_tensor(self._actions.from_env(array))
