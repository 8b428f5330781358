"""An algorithm's tuned settings: general ones, and changes to those for particular envs."""

from dataclasses import dataclass, field

from ding_like.config.tasks import SUCCESSORS, TASKS, Task
from ding_like.config.tree import Tree, at, merge, nest

# Images are small, or also tiny, if their sides are shorter than these.
_SMALL_IMAGE_SIDE = 36
_TINY_IMAGE_SIDE = 13

_MANY_ENVS = 128
_SEVERAL_ACTIONS = 3
_LONGEST_WARM_UP = 4000
_BUFFER_SIZE = "policy.other.replay_buffer.replay_buffer_size"


@dataclass(frozen=True)
class Presets:
    """An algorithm's tuned settings. Each entry maps dotted cfg keys to values, and overrides those before it.

    ``general`` always applies, ``envs`` by the env's id, and the others by the kind of its actions and observations.
    """

    general: Tree = field(default_factory=dict)
    discrete: Tree = field(default_factory=dict)
    continuous: Tree = field(default_factory=dict)
    bounded: Tree = field(default_factory=dict)  # for continuous actions with finite bounds
    images: Tree = field(default_factory=dict)
    small_images: Tree = field(default_factory=dict)
    atari: Tree = field(default_factory=dict)
    envs: dict[str, Tree] = field(default_factory=dict)
    tiny_images: Tree = field(default_factory=dict)  # it follows ``small_images``
    memory: Tree = field(default_factory=dict)  # for a recurrent policy; it comes before ``images``
    hindsight: Tree = field(default_factory=dict)  # for an env with goals; it comes before ``images``
    # For an env without a preset of its own, unless it has memory, goals, Atari's wrappers or a great many copies.
    unknown: Tree = field(default_factory=dict)
    unknown_continuous: Tree = field(default_factory=dict)
    unknown_networks: Tree = field(default_factory=dict)  # ours, for vectors and several continuous actions
    fine_tuning: Tree = field(default_factory=dict)  # for a start from an offline agent; it comes last
    fine_tuning_continuous: Tree = field(default_factory=dict)
    # For ``cfg.preset='sample_efficient'``, in place of ``envs``.
    sample_efficient: Tree = field(default_factory=dict)
    sample_efficient_continuous: Tree = field(default_factory=dict)
    sample_efficient_networks: Tree = field(default_factory=dict)  # for the same tasks as ``unknown_networks``

    @property
    def env_ids(self) -> list[str]:
        """The envs that have a preset of their own, and then the retired ids that stand for those."""
        return [*self.envs, *(old for old, new in SUCCESSORS.items() if new in self.envs)]

    def choose(self, task: Task) -> tuple[str, Tree]:
        """The name and the settings of the preset for a task."""
        name = "general"
        layers = [self.general, {"env.image_input": task.image_input}]
        if task.has_continuous_actions:
            layers += [{"env.act_scale": True}, self.continuous, self.bounded if task.bounded else {}]
        else:
            layers.append(self.discrete)
        if task.uses_memory:
            name = "memory"
            layers.append(self.memory)
        if task.uses_hindsight:
            name = "hindsight"
            layers.append(self.hindsight)
        if any(task.images):
            name = "general image"
            layers += [{"env.norm_obs.use_norm": not all(task.images)}, self.images]
            layers.append(self.small_images if task.largest_image_side < _SMALL_IMAGE_SIDE else {})
            layers.append(self.tiny_images if task.largest_image_side < _TINY_IMAGE_SIDE else {})
        if task.is_atari:  # whose rewards are clipped to their sign
            name = "general Atari"
            layers += [{"env.env_wrapper": "atari_default", "env.norm_reward.use_norm": False}, self.atari]
        is_known = task.env_id in self.envs and _same_spaces(task, TASKS.get(task.env_id, task))
        is_special = task.uses_memory or task.uses_hindsight or task.is_atari or task.num_envs >= _MANY_ENVS
        if not is_special and (task.sample_efficient or not is_known):
            layers += [self.unknown, self.unknown_continuous if task.has_continuous_actions else {}]
            layers.append(self.unknown_networks if takes_larger_networks(task) and not task.sample_efficient else {})
        if task.sample_efficient:
            name = "sample-efficient"
            layers += self._sample_efficient_layers(task)
        elif is_known and task.env_id:
            name = task.env_id
            layers.append(self.envs[task.env_id])
        if task.fine_tunes:
            layers += [self.fine_tuning, self.fine_tuning_continuous if task.has_continuous_actions else {}]
        settings = merge(*map(nest, layers))
        if task.num_envs >= _MANY_ENVS and not task.sample_efficient:
            return f"{name} ({task.num_envs:,} envs)", merge(settings, nest(_for_many_envs(settings, task.num_envs)))
        return name, settings

    def _sample_efficient_layers(self, task: Task) -> list[Tree]:
        layers = [self.sample_efficient]
        if task.action_kind == "continuous":
            # With many actions, a policy that starts early settles on the first thing that works, such as crawling.
            warm_up = min(max(100 * task.action_shape**2, 200), _LONGEST_WARM_UP)
            layers += [self.sample_efficient_continuous, {"policy.random_collect_size": warm_up}]
            if takes_larger_networks(task):
                layers.append(self.sample_efficient_networks)
        return [*layers, {"policy.nstep": 1} if task.uses_hindsight else {}]


def takes_larger_networks(task: Task) -> bool:
    """Whether a task has several continuous actions, and networks of ours over vectors."""
    has_several_actions = task.action_kind == "continuous" and task.action_shape >= _SEVERAL_ACTIONS
    return has_several_actions and not (task.has_own_networks or any(task.images))


def _for_many_envs(settings: Tree, envs: int) -> Tree:
    """A vector env's steps are cheap and come in thousands, so batches grow, and each step is used less often."""
    usual_batch = at(settings, "policy.learn.batch_size")
    if at(settings, "policy.collect.n_sample") is None or usual_batch is None:
        return {}
    if at(settings, "policy.random_collect_size") is not None:  # the algorithms that learn from single transitions
        decay = at(settings, "policy.other.eps.decay")
        return {
            **({"policy.other.eps.decay": max(decay, 100 * envs)} if decay else {}),
            "policy.collect.n_sample": 4 * envs,
            "policy.random_collect_size": max(at(settings, "policy.random_collect_size"), 8 * envs),
            "policy.learn.update_per_collect": 16,
            "policy.learn.batch_size": max(usual_batch, min(envs // 4, 2048)),
            _BUFFER_SIZE: max(at(settings, _BUFFER_SIZE), min(250 * envs, 10**6)),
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
