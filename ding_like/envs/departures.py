"""Finds how an env departs from its registered task in what its returns mean: its rewards and its time limit."""

import inspect
from typing import Any

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec
from gymnasium.vector import SyncVectorEnv, VectorEnv

from ding_like.envs.layers import layers
from ding_like.envs.registry import creator_of, parameters_of, same_value
from ding_like.envs.step_analysis import passes_rewards_on

# Gymnasium's classes whose `step` hands on rewards and ends. Most of its wrappers inherit one of these.
_HARMLESS_STEPS = {
    *("Wrapper", "ObservationWrapper", "ActionWrapper", "FrameStackObservation", "TimeAwareObservation"),
    *("VectorWrapper", "VectorObservationWrapper", "VectorActionWrapper", "VectorizeTransformObservation"),
    *("PassiveEnvChecker", "OrderEnforcing", "Autoreset", "RecordEpisodeStatistics", "DictInfoToList"),
    *("RenderCollection", "RecordVideo", "HumanRendering"),
    *("ArrayConversion", "NumpyToTorch", "JaxToNumpy", "JaxToTorch"),
    "TimeLimit",  # whose limit is compared separately
}
# Arguments that only choose what is shown or observed, or how envs are batched.
_HARMLESS_ARGUMENTS = {
    *("render_mode", "render_fps", "width", "height", "camera_id", "camera_name", "default_camera_config"),
    *("max_geom", "visual_options", "obs_type", "exclude_current_positions_from_observation"),
    *("include_cfrc_ext_in_observation", "include_cinert_in_observation", "include_cvel_in_observation"),
    "include_qfrc_actuator_in_observation",
}
_BATCHING_ARGUMENTS = ("num_envs", "vectorization_mode", "vector_kwargs", "wrappers", "max_episode_steps")
_NAMES_OF_ITS_OWN = ("width", "height", "obs_type")  # may mean anything in an env that is not Gymnasium's or ALE's
_ADDED_BY_MAKE = (gym.wrappers.OrderEnforcing, gym.wrappers.PassiveEnvChecker)


def departure(env: Any) -> str | None:
    """Why the returns of an env or vector env may not be those of its registered task, or None if they are."""
    if isinstance(env, VectorEnv):
        return _of_vector(env)
    wrappers = all_wrappers = layers(env, into_adapters=False)[:-1]
    inner = env.unwrapped
    spec = getattr(inner, "spec", None) or env.spec
    if not isinstance(spec, EnvSpec):
        return None
    registered = gym.registry.get(spec.id) or env.spec or spec
    creator = creator_of(registered)
    if isinstance(creator, type) and issubclass(creator, gym.Env) and not issubclass(creator, gym.Wrapper):
        if type(inner).__qualname__ != creator.__qualname__:
            return f"its class is {type(inner).__name__}, not {creator.__name__}"
    else:  # what the entry point itself wrapped belongs to the task
        wrappers = wrappers[: next((i for i, each in enumerate(wrappers) if isinstance(each, _ADDED_BY_MAKE)), None)]
    if any("step" in vars(each) for each in (*wrappers, inner)):
        return "its step method was replaced"
    return (
        _of_wrappers(all_wrappers, wrappers, registered)
        or _of_time_limit(_time_limit(wrappers), _registered_limit(registered))
        or _of_arguments(spec.kwargs, registered)
        or _of_attributes(inner, spec.kwargs, creator)
    )


def _of_vector(vector: Any) -> str | None:
    if reason := _of_wrapper_classes([type(each) for each in layers(vector)[:-1]]):
        return reason
    inner = vector.unwrapped
    if isinstance(inner, SyncVectorEnv):
        if len({getattr(env.spec, "id", None) for env in inner.envs}) > 1:
            return "its envs are of different tasks"
        return next(filter(None, map(departure, inner.envs)), None)
    spec = vector.spec
    registered = gym.registry.get(getattr(spec, "id", ""))
    if registered is None:
        return None
    if not isinstance(spec, EnvSpec):  # EnvPool's
        limit = getattr(getattr(spec, "config", None), "max_episode_steps", registered.max_episode_steps)
        return _of_time_limit(limit, registered.max_episode_steps) if registered.max_episode_steps else None
    wrappers = spec.kwargs.get("wrappers", ())
    if not all(isinstance(each, type) and each is not gym.wrappers.TimeLimit for each in wrappers):
        return "the wrappers of its envs cannot be inspected"
    kwargs = {name: value for name, value in spec.kwargs.items() if name not in _BATCHING_ARGUMENTS}
    return (
        _of_wrapper_classes(wrappers)
        or _of_time_limit(spec.kwargs.get("max_episode_steps", spec.max_episode_steps), registered.max_episode_steps)
        or _of_arguments(kwargs, registered)
    )


def _of_wrappers(all_wrappers: list[Any], outer_wrappers: list[Any], registered: EnvSpec) -> str | None:
    """``outer_wrappers`` are those that the entry point did not add."""
    added = list(all_wrappers)
    for wanted in registered.additional_wrappers:
        alike = [each for each in added if type(each).__name__ == wanted.name and _has_kwargs(each, wanted.kwargs)]
        if not alike:
            return f"it lacks the registered wrapper {wanted.name}"
        added.remove(alike[-1])
    return _of_wrapper_classes([type(each) for each in added if each in outer_wrappers])


def _has_kwargs(wrapper: Any, kwargs: dict[str, Any] | None) -> bool:
    saved = getattr(wrapper, "_saved_kwargs", {})
    return all(same_value(saved.get(name, value), value) for name, value in (kwargs or {}).items())


def _of_wrapper_classes(classes: list[type]) -> str | None:
    for wrapper_class in classes:
        if not _is_harmless(wrapper_class):
            return f"the wrapper {wrapper_class.__name__} may change its rewards or the length of its episodes"
    return None


def _is_harmless(wrapper_class: type) -> bool:
    """Whether each ``step`` that the class has or inherits hands on rewards and ends."""
    for base in wrapper_class.__mro__:
        if "step" not in vars(base):
            continue
        package = base.__module__.partition(".")[0]
        if package in ("gymnasium", "ding_like"):
            return package == "ding_like" or base.__name__ in _HARMLESS_STEPS
        if not passes_rewards_on(vars(base)["step"]):
            return False
    return False


def _time_limit(wrappers: list[Any]) -> int | None:
    limits = [each._max_episode_steps for each in wrappers if isinstance(each, gym.wrappers.TimeLimit)]  # noqa: SLF001
    return min(limits, default=None)


def _registered_limit(registered: EnvSpec) -> int | None:
    wrappers = [each.kwargs or {} for each in registered.additional_wrappers if each.name == "TimeLimit"]
    limits = [registered.max_episode_steps, *(kwargs.get("max_episode_steps") for kwargs in wrappers)]
    return min(filter(None, limits), default=None)


def _of_time_limit(limit: int | None, registered: int | None) -> str | None:
    return None if limit == registered else f"its time limit is {limit or 'gone'}, in place of {registered or 'none'}"


def _of_arguments(kwargs: dict[str, Any], registered: EnvSpec) -> str | None:
    """Arguments may also make a task that is registered with the same goal, as LunarLander's ``continuous`` does."""
    reason = _other_argument(kwargs, registered)
    if reason is None or registered.reward_threshold is None:
        return reason

    def goal(spec: EnvSpec) -> tuple[Any, ...]:
        return spec.entry_point, spec.reward_threshold, spec.max_episode_steps

    alike = [spec for spec in gym.registry.values() if goal(spec) == goal(registered)]
    is_registered = any(spec.kwargs.keys() <= kwargs.keys() and not _other_argument(kwargs, spec) for spec in alike)
    return None if is_registered else reason


def _other_argument(kwargs: dict[str, Any], registered: EnvSpec) -> str | None:
    creator = creator_of(registered)
    harmless = set(_HARMLESS_ARGUMENTS)
    if not _is_from(creator, "gymnasium", "ale_py"):
        harmless -= set(_NAMES_OF_ITS_OWN)
    usual = parameters_of(creator)[0] | registered.kwargs
    for name, value in kwargs.items():
        if name not in harmless and not same_value(value, usual.get(name, inspect.Parameter.empty)):
            return f"its argument {name} is not the registered one"
    return None


def _of_attributes(inner: Any, kwargs: dict[str, Any], creator: Any) -> str | None:
    """Gymnasium's envs keep their numeric arguments as attributes, which may have been edited since."""
    if not _is_from(creator, "gymnasium"):
        return None
    for name, given in (parameters_of(creator)[0] | kwargs).items():
        for attribute in () if name in _HARMLESS_ARGUMENTS else (name, f"_{name}"):
            now = vars(inner).get(attribute)
            if isinstance(given, int | float) and isinstance(now, int | float) and now != given:
                return f"its attribute {attribute} was changed"
    return None


def _is_from(creator: Any, *packages: str) -> bool:
    return str(getattr(creator, "__module__", "")).partition(".")[0] in packages
