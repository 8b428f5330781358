"""Goal envs: where a stored observation holds its goals, and how the env's functions of two goals are called."""

import functools
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from itertools import takewhile
from typing import Any
from unittest import mock

import gymnasium as gym
import numpy as np

from ding_like.envs.control import EnvEdits
from ding_like.envs.factory import EnvFactory
from ding_like.envs.layers import layers
from ding_like.envs.opening import open_vec_env
from ding_like.envs.requests import EnvRequest
from ding_like.envs.spaces.observations import Observations
from ding_like.envs.spaces.tree import leaves, put_together, rows_of
from ding_like.envs.vector.gym_vector import FirstEnv
from ding_like.envs.vector.vec_env import VecEnv
from ding_like.utils.arrays import Array, like, to_numpy
from ding_like.utils.errors import NonFiniteError, UsageError

ACHIEVED = "achieved_goal"
DESIRED = "desired_goal"

Goals = list[np.ndarray]  # for each array of a goal, a row for each transition

_PROBE_RESETS = 4
_CHANGE_REWARDS = (gym.RewardWrapper, gym.wrappers.NormalizeReward)


def has_goals(space: gym.Space) -> bool:
    return isinstance(space, gym.spaces.Dict) and {ACHIEVED, DESIRED} <= set(space.spaces)


class GoalFields:
    """Reads and writes the goals in stored observations. Of stacked frames, the newest one is read."""

    def __init__(self, observations: Observations) -> None:
        self._observations = observations
        self.stored_bytes = observations.stored_bytes
        self._leaves = {
            key: [number for number, leaf in enumerate(observations.leaves) if leaf.path[0] == key]
            for key in (ACHIEVED, DESIRED)
        }

    def read(self, rows: np.ndarray, key: str) -> Goals:
        parts = self._observations.split(rows)
        return [
            parts[number][:, -1] if self._observations.frames > 1 else parts[number] for number in self._leaves[key]
        ]

    def set_desired(self, rows: np.ndarray, goals: Goals) -> None:
        parts = self._observations.split(rows)
        for number, goal in zip(self._leaves[DESIRED], goals, strict=True):
            parts[number][:] = goal[:, None] if self._observations.frames > 1 else goal


class _GoalFunction:
    """``compute_reward`` or ``compute_terminated``, called in the fastest way that is right on the example goals."""

    def __init__(self, name: str, function: Any, space: gym.Space, example: Array, examples: list[Goals]) -> None:
        """``example`` is an observation of the env, whose kind of array the function gets."""
        self._name = name
        self._function = function
        self._space = space
        self._example = example
        try:
            expected = self._by_row(*examples)
            self._call = self._by_row
        except Exception as error:
            self._call, expected = self._batch_form(examples, error)
        for form in (self._with_infos, self._with_one_info):
            if self._agrees(form, examples, expected):
                self._call = form
                break
        self.is_finite = bool(np.isfinite(expected).all())
        # The examples repeat their achieved goals, each time with other desired ones.
        self.depends_on_goal = bool((expected != np.resize(expected[:_PROBE_RESETS], len(expected))).any())

    def _batch_form(self, examples: list[Goals], error: Exception) -> tuple[Callable[..., np.ndarray], np.ndarray]:
        """For a function that takes batches only: how to call it, and its results for batches of one row."""
        for form in (self._with_infos, self._with_one_info):
            try:
                ones = (
                    [[part[row : row + 1] for part in goals] for goals in examples] for row in range(_n(examples[0]))
                )
                expected = np.concatenate([form(*one) for one in ones])
            except Exception:
                continue
            if self._agrees(form, examples, expected):
                return form, expected
        if isinstance(error, KeyError):
            raise UsageError(f"{self._name} needs info[{error}], which is not known for another goal") from error
        raise UsageError(f"{self._name}(achieved, desired, {{}}) raised {type(error).__name__}: {error}") from error

    @staticmethod
    def _agrees(form: Callable[..., np.ndarray], examples: list[Goals], expected: np.ndarray) -> bool:
        try:
            return np.allclose(form(*examples), expected, rtol=1e-4, atol=0)
        except Exception:
            return False

    def _arguments(self, *both: Goals) -> list[Any]:
        """Copies, since a function may write into its arguments."""
        return [put_together(self._space, (like(self._example, part.copy()) for part in goals)) for goals in both]

    def _by_row(self, achieved: Goals, desired: Goals) -> np.ndarray:
        first, second = self._arguments(achieved, desired)
        results = [self._function(rows_of(first, row), rows_of(second, row), {}) for row in range(_n(achieved))]
        return np.array([to_numpy(each).item() for each in results], np.float32)  # None is then NaN

    def _with_infos(self, achieved: Goals, desired: Goals) -> np.ndarray:
        return self._batch(achieved, desired, np.full(_n(achieved), {}))

    def _with_one_info(self, achieved: Goals, desired: Goals) -> np.ndarray:
        return self._batch(achieved, desired, {})

    def _batch(self, achieved: Goals, desired: Goals, info: Any) -> np.ndarray:
        result = self._function(*self._arguments(achieved, desired), info)
        return to_numpy(result).astype(np.float32).reshape(_n(achieved))

    def __call__(self, achieved: Goals, desired: Goals) -> np.ndarray:
        result = self._call(achieved, desired)
        if not np.isfinite(result).all():
            raise NonFiniteError(f"{self._name} gave NaN or infinity for a goal that an episode reached.")
        return result


def _n(goals: Goals) -> int:
    return len(goals[0])


class GoalFunctions:
    """An env's ``reward`` for any achieved and desired goals, and its ``terminated`` if that depends on them.

    A ``UsageError`` says why the env cannot give them.
    """

    def __init__(self, envs: VecEnv, factory: EnvFactory) -> None:
        space: Any = factory.frame_space
        if not has_goals(space):
            raise UsageError(f"its observation is no Dict with {ACHIEVED!r} and {DESIRED!r}")
        layouts = [[(path, leaf.shape) for path, leaf in leaves(space[key])] for key in (ACHIEVED, DESIRED)]
        if layouts[0] != layouts[1]:
            raise UsageError(f"its {ACHIEVED!r} and {DESIRED!r} have different shapes")
        for (_, achieved), (_, desired) in zip(leaves(space[ACHIEVED]), leaves(space[DESIRED]), strict=True):
            if achieved.dtype.kind == "f" and desired.dtype.kind != "f":
                raise UsageError(f"its {DESIRED!r} has whole numbers, and so cannot hold an {ACHIEVED!r}")
        self.fields = GoalFields(factory.env_spaces.observations)

        envs.open_first(1)
        env_layers = _layers_of_first(envs)
        if (owner := EnvRequest("call", "compute_reward").owner(env_layers)) is None:
            raise UsageError("it has no compute_reward(achieved_goal, desired_goal, info)")
        wrappers = list(takewhile(lambda layer: layer is not owner, env_layers))
        if changing := [type(layer).__name__ for layer in wrappers if isinstance(layer, _CHANGE_REWARDS)]:
            raise UsageError(f"{changing[0]} changes its rewards, but not those of compute_reward")

        example = self._checked_reset(envs, owner) if wrappers else envs.reset([0])
        examples = self._examples(envs)
        self.reward = _GoalFunction("compute_reward", owner.compute_reward, space[DESIRED], example, examples)
        if not self.reward.is_finite:
            raise UsageError("compute_reward gives no finite number for some goals, such as one that is reached")
        if not self.reward.depends_on_goal:
            raise UsageError("compute_reward gives the same for a goal that is reached and for one that is not")
        self.terminated: _GoalFunction | None = None
        terminated_owner = EnvRequest("call", "compute_terminated").owner(env_layers)
        if terminated := getattr(terminated_owner, "compute_terminated", None):
            # A stub raises, as in Gymnasium-Robotics' base class, or gives None.
            try:
                function = _GoalFunction("compute_terminated", terminated, space[DESIRED], example, examples)
            except UsageError as error:
                if not isinstance(error.__cause__, NotImplementedError):
                    raise
            else:
                self.terminated = function if function.is_finite and function.depends_on_goal else None

    def _checked_reset(self, envs: VecEnv, owner: Any) -> Array:
        """A first observation, unless its goals are not those that the ``owner`` of ``compute_reward`` gave."""
        given: list[Any] = []
        reset = owner.reset

        @functools.wraps(reset)
        def noting(*arguments: Any, **options: Any) -> Any:
            result = reset(*arguments, **options)
            obs = result[0] if isinstance(result, tuple) else result
            if isinstance(obs, Mapping):
                given[:] = [(key, to_numpy(obs[key]).copy()) for key in (ACHIEVED, DESIRED) if key in obs]
            return result

        with mock.patch.object(owner, "reset", noting):
            first = envs.reset([0])
        for key, own in given:
            seen = self.fields.read(to_numpy(first), key)[0]
            if own.dtype != object and own.size == seen.size and not np.allclose(own.ravel(), seen.ravel(), 1e-3, 0):
                raise UsageError(f"a wrapper changes its {key!r}, which compute_reward needs as the env gave it")
        return first

    def _examples(self, envs: VecEnv) -> list[Goals]:
        """Achieved and desired goals from a few resets, of which some pairs are equal."""
        rows = np.concatenate([to_numpy(envs.reset([seed])).copy() for seed in range(_PROBE_RESETS)])
        achieved, desired = (self.fields.read(rows, key) for key in (ACHIEVED, DESIRED))
        # With as many rows as a goal has entries, a sum over the wrong axis would have the right shape.
        sizes = {size for part in achieved for size in part.shape[1:]}
        n = max(set(range(3 * _PROBE_RESETS + 1)) - sizes)
        pairs = zip(achieved, desired, strict=True)
        return [
            [np.concatenate([part] * 3)[:n] for part in achieved],
            [np.concatenate([own.astype(goal.dtype), goal, np.roll(goal, 1, 0)])[:n] for own, goal in pairs],
        ]


def _layers_of_first(envs: VecEnv) -> list[Any]:
    first = envs.envs[0]
    if not isinstance(first, FirstEnv):
        return layers(first)
    inner = first.vector.unwrapped
    if isinstance(inner, gym.vector.AsyncVectorEnv):
        raise UsageError(
            "an AsyncVectorEnv keeps compute_reward in other processes. Pass a function that makes one env"
        )
    return layers(first.vector) + (layers(inner.envs[0]) if isinstance(inner, gym.vector.SyncVectorEnv) else [])


@contextmanager
def open_goal_functions(factory: EnvFactory, edits: EnvEdits | None = None) -> Iterator[GoalFunctions]:
    """Those of one more env, which stays in this process wherever the others step."""
    with ExitStack() as stack:
        envs = stack.enter_context(open_vec_env(factory, 1, debug=True))
        if edits and not factory.is_instance:  # a single instance has them already
            stack.enter_context(edits.applied_to(envs))
        try:
            functions = GoalFunctions(envs, factory)
        except UsageError as error:
            raise UsageError(f"{factory.name} cannot have hindsight replay: {error}.") from error
        yield functions
