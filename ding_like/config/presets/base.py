"""An algorithm's tuned settings, as an ordered list of conditions and settings."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

from ding_like.config.tasks import SUCCESSORS, TASKS, Task
from ding_like.config.tree import Tree, at, merge, nest

# Dotted cfg keys and their values, or a function that works them out from the task and the settings so far.
Settings = Tree | Callable[[Task, Tree], Tree]

_BUFFER_SIZE = "policy.other.replay_buffer.replay_buffer_size"


def takes_larger_networks(task: Task) -> bool:
    """Whether a task has several continuous actions, and networks of ours over vectors."""
    has_several_actions = task.action_kind == "continuous" and task.action_shape >= 3
    return has_several_actions and not (task.has_own_networks or any(task.images))


def _is_unknown(task: Task) -> bool:
    """Whether nothing was tuned for a task: neither for its id, nor for memory, goals, Atari or many envs."""
    return not (task.is_tuned or task.uses_memory or task.uses_hindsight or task.is_atari or task.has_many_envs)


CONDITIONS: dict[str, Callable[[Task], bool]] = {
    "discrete": lambda task: not task.has_continuous_actions,
    "continuous": lambda task: task.has_continuous_actions,
    "not hybrid": lambda task: task.action_kind != "hybrid",
    "bounded": lambda task: task.has_continuous_actions and task.bounded,
    "larger networks": takes_larger_networks,
    "memory": lambda task: task.uses_memory,
    "hindsight": lambda task: task.uses_hindsight,
    "images": lambda task: any(task.images),
    "small images": lambda task: any(task.images) and task.largest_image_side < 36,
    "tiny images": lambda task: any(task.images) and task.largest_image_side < 13,
    "light path": lambda task: task.takes_light_path,
    "spare frames": lambda task: task.has_spare_frames,
    "atari": lambda task: task.is_atari,
    "unknown": _is_unknown,
    "ordinary": lambda task: _is_unknown(task) and not (task.game or task.has_cost_limit or task.fine_tunes),
    "wide bounds": lambda task: task.has_wide_bounds,
    "costly steps": lambda task: task.sample_efficient,
    "cheap steps": lambda task: not task.sample_efficient,
    "fine-tuning": lambda task: task.fine_tunes,
    "cost limit": lambda task: task.has_cost_limit,
    "many envs": lambda task: task.has_many_envs,
}


@dataclass(frozen=True)
class Rule:
    """Settings for the tasks that meet all of some ``CONDITIONS`` and, if there is an ``env_id``, are that env."""

    conditions: tuple[str, ...]
    settings: Settings
    env_id: str | None = None

    def holds_for(self, task: Task) -> bool:
        is_its_env = self.env_id is None or (task.is_tuned and task.env_id == self.env_id)
        return is_its_env and all(CONDITIONS[condition](task) for condition in self.conditions)

    def __repr__(self) -> str:
        # Runs store a checksum of this, so it must not hold a function's address.
        return repr((self.conditions, getattr(self.settings, "__name__", self.settings), self.env_id))


def when(*conditions: str, then: Settings) -> Rule:
    return Rule(conditions, then)


def on_envs(settings_by_id: dict[str, Tree]) -> list[Rule]:
    return [Rule((), settings, env_id) for env_id, settings in settings_by_id.items()]


class Presets:
    """An algorithm's tuned settings. Each argument maps dotted cfg keys to values, and overrides those before it.

    ``general`` always applies, ``envs`` by the env's id, and the others by the kind of its actions and observations.
    Our own algorithms have further ``rules``.
    """

    def __init__(
        self,
        general: Tree | None = None,
        discrete: Tree | None = None,
        continuous: Tree | None = None,
        *,
        images: Tree | None = None,
        atari: Tree | None = None,
        envs: dict[str, Tree] | None = None,
        rules: Iterable[Rule] = (),
    ) -> None:
        self.rules = (
            when(then=general or {}),
            when(then=_image_input),
            when("discrete", then=discrete or {}),
            when("continuous", then=continuous or {}),
            when("images", then=_unnormalised_images),
            when("images", then=images or {}),
            when("atari", then=_atari_wrappers),
            when("atari", then=atari or {}),
            *on_envs(envs or {}),
            *rules,
            when("many envs", "cheap steps", then=_for_many_envs),
        )

    def __repr__(self) -> str:
        return f"Presets{self.rules!r}"

    @property
    def envs(self) -> list[str]:
        """The ids of the envs that have a preset of their own."""
        return list(dict.fromkeys(rule.env_id for rule in self.rules if rule.env_id))

    @property
    def env_ids(self) -> list[str]:
        """``envs``, and then the retired ids that stand for those."""
        return [*self.envs, *(old for old, new in SUCCESSORS.items() if new in self.envs)]

    def has_rules_for(self, condition: str) -> bool:
        return any(condition in rule.conditions for rule in self.rules)

    def choose(self, task: Task) -> tuple[str | None, Tree]:
        """The name of the preset for a task, if the algorithm has one, and its settings."""
        is_known = task.env_id in self.envs and _same_spaces(task, TASKS.get(task.env_id, task))
        task = replace(task, is_tuned=is_known and not task.sample_efficient)
        rules = [rule for rule in self.rules if rule.holds_for(task)]
        settings = least_settings(task)
        for rule in rules:
            changes = rule.settings(task, settings) if callable(rule.settings) else rule.settings
            settings = merge(settings, nest(changes))
        is_stated = any(rule.settings and not callable(rule.settings) for rule in rules)
        return _name(task) if is_stated else None, settings


def least_settings(task: Task) -> Tree:
    """What holds even without a preset: actions reach their bounds."""
    return {"env": {"act_scale": True}} if task.has_continuous_actions else {}


def _name(task: Task) -> str:
    """For the log: the most specific thing that the settings were tuned for."""
    if task.sample_efficient:
        return "sample-efficient"
    names = {
        str(task.env_id): task.is_tuned,
        "general Atari": task.is_atari,
        "general image": any(task.images),
        "hindsight": task.uses_hindsight,
        "memory": task.uses_memory,
    }
    name = next((name for name, holds in names.items() if holds), "general")
    return f"{name} ({task.num_envs:,} envs)" if task.has_many_envs else name


def _image_input(task: Task, _settings: Tree) -> Tree:
    return {"env.image_input": task.image_input}


def _unnormalised_images(task: Task, _settings: Tree) -> Tree:
    return {"env.norm_obs.use_norm": not all(task.images)}


def _atari_wrappers(_task: Task, _settings: Tree) -> Tree:
    return {"env.env_wrapper": "atari_default", "env.norm_reward.use_norm": False}  # they clip rewards to their sign


# Schedules that count the steps or episodes of all envs together, and would else be over in the first rollout.
_LEAST_SPAN_PER_ENV = {
    "policy.other.eps.decay": 100,
    "policy.fine_tuning.critic_steps": 40,
    "policy.fine_tuning.release_steps": 60,
    "policy.fine_tuning.anchor_episodes": 1 / 8,
}


def _for_many_envs(task: Task, settings: Tree) -> Tree:
    """A vector env's steps are cheap and come in thousands, so batches grow, and each step is used less often."""
    envs = task.num_envs
    usual_batch = at(settings, "policy.learn.batch_size")
    if at(settings, "policy.collect.n_sample") is None or usual_batch is None:
        return {}
    if at(settings, "policy.random_collect_size") is not None:  # the algorithms that learn from single transitions
        spans = {key: at(settings, key) for key in _LEAST_SPAN_PER_ENV}
        return {
            **{key: max(span, int(_LEAST_SPAN_PER_ENV[key] * envs)) for key, span in spans.items() if span},
            "policy.collect.n_sample": 4 * envs,
            "policy.random_collect_size": max(at(settings, "policy.random_collect_size"), 8 * envs),
            "policy.learn.update_per_collect": 16,
            "policy.learn.batch_size": max(usual_batch, min(envs // 4, 2048)),
            _BUFFER_SIZE: max(at(settings, _BUFFER_SIZE) or 0, min(250 * envs, 10**6)),
        }
    # Advantages need a few dozen steps of each env.
    n_sample = max(at(settings, "policy.collect.n_sample"), 24 * envs)
    changes = {"policy.collect.n_sample": n_sample, "policy.learn.batch_size": max(usual_batch, n_sample // 32)}
    if at(settings, "policy.learn.epoch_per_collect"):
        changes["policy.learn.epoch_per_collect"] = 4
    if at(settings, _BUFFER_SIZE):
        changes |= {_BUFFER_SIZE: 2 * n_sample, "policy.learn.update_per_collect": 128}
    return changes


def _same_spaces(task: Task, known: Task) -> bool:
    """Whether an env still has the known spaces. Wrappers and constructor arguments change them, but not its id."""
    return (task.obs_shape, task.action_kind) == (known.obs_shape, known.action_kind)
