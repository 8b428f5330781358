"""The env factory: makes an agent's envs with their wrappers, and knows their spaces and time limit."""

import contextlib
import copy
import functools
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import gymnasium as gym
from gymnasium.vector import VectorEnv

from ding_like.config.common import EnvConfig, ImageInput
from ding_like.config.section import Role
from ding_like.config.tree import Tree
from ding_like.envs.arguments import with_arguments
from ding_like.envs.base_env import as_gymnasium, close_env
from ding_like.envs.copies.graph import own_names, used_by, walk
from ding_like.envs.copies.spares import WithSpares
from ding_like.envs.copies.statistics import FollowStatistics, Statistics, write_statistics
from ding_like.envs.copies.streams import with_own_streams
from ding_like.envs.departures import departure
from ding_like.envs.ding_wrapper import DingEnvWrapper
from ding_like.envs.env_fns import SingleInstance, env_fns_of, learned_by, learner, stand_in
from ding_like.envs.layers import layers
from ding_like.envs.registry import plain_id
from ding_like.envs.spaces.actions import Actions
from ding_like.envs.spaces.env_spaces import EnvSpaces
from ding_like.envs.spaces.grids import guess_image_input, may_be_grids
from ding_like.envs.spaces.masks import has_masks
from ding_like.envs.vector.gym_vector import FirstEnv
from ding_like.envs.wrappers import atari
from ding_like.envs.wrappers.compat import NoCloseWrapper, apply_compat_wrappers, frames_of, wrap
from ding_like.envs.wrappers.packing import packed, stacked
from ding_like.envs.wrappers.slips import mended
from ding_like.utils.errors import UsageError
from ding_like.utils.log import log, warn_once

SHAPING_KEYS = EnvConfig.keys_with(Role.ENV_OUTPUT)

_ENDLESS_EPISODE_CAP = 10_000


class StepCost(NamedTuple):
    """What decides whether an env is better off in a worker."""

    seconds: float
    waits: bool  # rather than computes, for most of that time
    runs_users_code: bool


class EnvFactory:
    """Env factory that makes independent, wrapped envs. An env that cannot be copied is reused instead.

    Attributes:
        env_spaces: The observation and action spaces, as the agent sees them.
        frame_space: The observation space before frames are stacked.
        copy_error: Why the env cannot be copied, or None if it can.
        statistics: What the wrappers of the user's instance have learned, or None.
        follows: Another env's statistics, which these envs take over at each reset, or None.
        size: The number of envs, if that is fixed: a vector env's own, or 1 for an env that cannot be copied.
        device: That of a vector env which gives tensors, or None.
        settings: The keys of ``cfg.env`` that the env itself brings.
        shaping: The values in effect for ``SHAPING_KEYS``.
        image_input: The value of that key of ``cfg.env`` which suits the env's first observation.
        episode_cap: The most steps that an evaluation episode gets.
        plain_id: The env's id, if ``gym.make`` with that id alone gives the same env.
        departure: Why the env's returns may not be those of its registered task, or None if they are.
    """

    wrappers: Any  # cfg.env.env_wrapper
    _wrappers_learn: Any  # what `learned_by` says of an env behind them

    def __init__(self, env: Any, stated: Tree | None = None) -> None:
        """``stated`` holds the keys of ``cfg.env`` that the user or a checkpoint gave."""
        env = with_arguments(env, stated)
        self.env_fns, self.copy_error, self.statistics, learns = env_fns_of(env)
        self.follows: Statistics | None = None
        self.is_by_id = isinstance(env, str)
        self.is_single_instance = isinstance(env, SingleInstance)
        self.step_cost: StepCost | None = None  # measured when first needed
        made = stand_in(self.env_fns[0])
        self.is_vector = isinstance(made, VectorEnv)
        self.size: int | None = None
        if self.is_vector:
            self.size = made.num_envs
        elif self.copy_error:
            self.size = 1
        self.settings: Tree = dict(made.cfg) if isinstance(made, DingEnvWrapper) else {}
        if count := self.size or getattr(env, "num_envs", None):
            self.settings["collector_env_num"] = count
        # One of DI-engine's envs may write its own videos, and have no `render`.
        self.records_itself = (
            hasattr(made, "enable_save_replay") and not hasattr(made, "render") and not isinstance(made, DingEnvWrapper)
        )
        try:
            shaping = self.settings | (stated or {})
            self._inspect(made, {key: shaping[key] for key in SHAPING_KEYS if key in shaping})
        finally:
            if not self.copy_error:
                close_env(made)
        if self._wrappers_learn and not learns:
            # Wrappers from the cfg are put on once, or their statistics would start afresh with each call.
            wrapped = wrap(
                _unwrap(env if hasattr(env, "step") and not callable(env) else self.env_fns[0]()), self.wrappers
            )
            self.drop_spares()
            self.env_fns, self.copy_error, self.statistics, learns = learner(wrapped, *self._wrappers_learn)
            self.wrappers = []
            self.size = self.settings["collector_env_num"] = 1
        if isinstance(self.env_fns[0], WithSpares):
            self.env_fns[0].note_inputs()
        if learns:
            warn_once(
                f"In {self.name}, {self.copy_error}, so this one instance does all the work and keeps one set of "
                "statistics. A factory without that wrapper would be faster, with cfg.env.norm_obs or norm_reward."
            )
        elif self.copy_error and not self.is_vector and not self.is_single_instance:
            warn_once(
                f"{self.name} cannot be copied ({self.copy_error}), so this one instance does all the work. "
                "A factory would be faster: env=lambda: MyEnv(...)."
            )

    def _inspect(self, made: Any, shaping: Tree) -> None:
        """Read the name, wrappers, time limit and spaces from one instance."""
        sample: Any = FirstEnv(made) if self.is_vector else _unwrap(made)
        described = made if self.is_vector else sample
        self.env_id: str | None = getattr(described.spec, "id", None)
        self.name = self.env_id or type(getattr(sample, "inner", described.unwrapped)).__name__
        self.reward_threshold: float | None = getattr(described.spec, "reward_threshold", None)
        if atari.is_bare_atari(sample):
            shaping = {"env_wrapper": "atari_default"} | shaping
        cfg = EnvConfig.parse(shaping)
        self.shaping = {key: getattr(cfg, key) for key in SHAPING_KEYS}
        self.wrappers = cfg.env_wrapper
        self.is_atari = cfg.env_wrapper == "atari_default"
        self.plain_id = None if isinstance(self.wrappers, list) else plain_id(described.spec)
        if self.is_vector:
            if self.is_atari or isinstance(self.wrappers, list):
                raise UsageError(f"cfg.env.env_wrapper cannot wrap the envs inside {self.name}. Wrap it yourself.")
            sample.reset(seed=0)
        self.device: str | None = sample.device if self.is_vector else None
        self.needs_fire = self.is_atari and hasattr(sample.unwrapped, "ale") and atari.needs_fire(sample)
        bare, sample = sample, wrap(sample, self.wrappers)
        self.departure = departure(made if self.is_vector else bare if self.is_atari else sample)
        self._wrappers_learn = isinstance(self.wrappers, list) and learned_by(sample, may_step=not self.copy_error)
        self.frame_space = sample.observation_space
        self.episode_cap = _episode_cap(described if self.is_vector else sample)
        masked = cfg.action_mask and bool(Actions(sample.action_space).discrete_sizes) and has_masks(mended(sample))
        frames = frames_of(cfg)
        self.env_spaces = EnvSpaces(stacked(sample, frames).observation_space, sample.action_space, frames, masked)
        self.image_input: ImageInput = "pixels"
        if not (self.is_atari or self.device) and may_be_grids(self.env_spaces.observations):
            self.image_input = guess_image_input(self.env_spaces.observations, mended(sample).reset(seed=0)[0])

    @property
    def is_instance(self) -> bool:
        """Whether there is one env, single or vector, which steps in this process and serves one run at a time."""
        return bool(self.copy_error)

    @functools.cached_property
    def runs_users_code(self) -> bool:
        """Whether any layer is not known to be Gymnasium's. It may choose a fast path, but never a setting."""
        return not (self.is_by_id and str(gym.spec(str(self.env_id)).entry_point).startswith(("gymnasium.", "ale_py.")))

    def shares_instance_with(self, other: "EnvFactory") -> bool:
        """Whether both factories reuse the same uncopyable env, which then cannot serve both at once."""
        if not (self.copy_error and other.copy_error):
            return False
        ours, theirs = self.env_fns[0](), other.env_fns[0]()
        return getattr(ours, "unwrapped", ours) is getattr(theirs, "unwrapped", theirs)

    def restore_statistics(self, stored: Mapping[str, Any]) -> None:
        """Give the env's wrappers the statistics that a checkpoint holds."""
        if self.statistics is None or write_statistics(self.statistics.env, stored):
            owners = ", ".join(sorted({name.partition(".")[0] for name in stored}))
            log.warning(
                f"The agent was trained with the statistics of {owners}, and {self.name} cannot take them all. "
                "Unless it has the same ones already, pass an instance with the same wrappers."
            )
        else:
            log.info(f"The wrappers of {self.name} now have the statistics that the agent was trained with.")

    def freeze_statistics(self) -> None:
        """For an agent with replay, whose stored steps would otherwise mean something else as the statistics drift."""
        if self.statistics and self.copy_error and (frozen := self.statistics.freeze()):
            log.warning(
                f"{' and '.join(frozen)} now has update_running_mean = False, since replay needs the same statistics "
                "for all its steps. Leave it so when you use the agent."
            )

    def follow(self, other: "EnvFactory") -> None:
        """Start each episode with the statistics of ``other``, the env that trains, if this one has such wrappers."""
        if other.statistics is None or self.shares_instance_with(other):
            return
        if self.statistics and set(other.statistics.names) <= set(self.statistics.names) and not self.is_vector:
            self.follows = other.statistics if other.copy_error else None
        else:
            warn_once(
                f"The training env has learned statistics, such as {other.statistics.names[0]}, that eval_env cannot "
                "take over. It needs the same wrappers, or its observations or rewards mean something else."
            )

    def for_trial(self) -> "EnvFactory":
        """A factory of envs that are thrown away after a few steps."""
        trial = copy.copy(self)
        trial.env_fns = [functools.partial(stand_in, self.env_fns[0])]
        return trial

    def drop_spares(self) -> None:
        """Close the envs that were made ahead, which are of no use to other processes."""
        for env_fn in self.env_fns:
            if isinstance(env_fn, WithSpares):
                env_fn.drop_spares()

    def from_index(self, first: int) -> "EnvFactory":
        """A factory whose env 0 is this one's env ``first``, for a worker that steps a slice of the envs."""
        start = first % len(self.env_fns)
        shifted = copy.copy(self)
        shifted.env_fns = [*self.env_fns[start:], *self.env_fns[:start]]
        return shifted

    def preprocessed(self, index: int = 0, *, render: bool = False) -> gym.Env:
        """Make env ``index``, with its wrappers and frame stack. With ``render``, ``render()`` gives RGB frames."""
        env = _unwrap(self.env_fns[index % len(self.env_fns)]())
        if self.copy_error:
            env = NoCloseWrapper(env)
        env = wrap(env, self.wrappers)
        if render or (env.render_mode is not None and not self.copy_error):
            _set_render_mode(env, "rgb_array" if render else None)
        if self.follows:
            env = FollowStatistics(env, self.follows)
        return stacked(with_own_streams(apply_compat_wrappers(env)), self.env_spaces.frames)

    def make(self, index: int = 0, *, render: bool = False) -> gym.Env:
        """Like ``preprocessed``, but the env emits observations in their stored form: see ``Observations``."""
        return packed(self.preprocessed(index, render=render), self.env_spaces)

    @contextlib.contextmanager
    def vector(self, *, render: bool = False) -> Iterator[VectorEnv]:
        """Open the user's Gymnasium ``VectorEnv``. Its render mode is restored afterwards, and a copy is closed."""
        vector = self.env_fns[0]()
        inner = vector.unwrapped
        with (
            contextlib.nullcontext() if self.copy_error else contextlib.closing(vector),
            contextlib.ExitStack() as stack,
        ):
            if render and vector.render_mode != "rgb_array":
                for each in (inner, *(env.unwrapped for env in getattr(inner, "envs", ()))):
                    stack.callback(vars(each).update, render_mode=each.render_mode)
                    vars(each).update(render_mode="rgb_array")
            yield vector


def _unwrap(env: Any) -> gym.Env:
    return env.inner if isinstance(env, DingEnvWrapper) else as_gymnasium(env)


def _set_render_mode(env: gym.Env, mode: str | None) -> None:
    """Draw for a video or, to save time, not at all. A mode on which observations may depend is left alone."""
    if env.unwrapped.render_mode not in (None, "human"):
        if any(isinstance(layer, gym.wrappers.AddRenderObservation) for layer in layers(env)):
            return
        if mode is None and {"render", "render_mode"} & own_names(walk([env], used_by)):
            return
    env.unwrapped.render_mode = mode


def _episode_cap(env: Any) -> int:
    """The most steps that an evaluation episode gets: at least the env's own time limit."""
    if isinstance(env, VectorEnv):
        limits = (getattr(each, "max_episode_steps", None) for each in (env.spec, getattr(env.spec, "config", None)))
        if limit := next(filter(None, limits), None):
            return min(limit, atari.LONGEST_GAME)
    while isinstance(env, gym.Wrapper):
        if isinstance(env, gym.wrappers.TimeLimit):
            return env._max_episode_steps  # noqa: SLF001
        env = env.env
    return atari.LONGEST_GAME if hasattr(env.unwrapped, "ale") else _ENDLESS_EPISODE_CAP
