"""An algorithm's tuned settings: general ones, and changes to those for particular envs."""

from dataclasses import dataclass, field

from ding_like.config.tasks import SUCCESSORS, TASKS, Task
from ding_like.config.tree import Tree, merge, nest

# Images are small, or also tiny, if their sides are shorter than these.
_SMALL_IMAGE_SIDE = 36
_TINY_IMAGE_SIDE = 13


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

    @property
    def env_ids(self) -> list[str]:
        """The envs that have a preset of their own, and then the retired ids that stand for those."""
        return [*self.envs, *(old for old, new in SUCCESSORS.items() if new in self.envs)]

    def choose(self, task: Task) -> tuple[str, Tree]:
        """The name and the settings of the preset for a task."""
        name = "general"
        layers = [self.general]
        if task.has_continuous_actions:
            layers += [{"env.act_scale": True}, self.continuous, self.bounded if task.bounded else {}]
        else:
            layers.append(self.discrete)
        if any(task.images):
            name = "general image"
            layers += [{"env.norm_obs.use_norm": not all(task.images)}, self.images]
            layers.append(self.small_images if task.largest_image_side < _SMALL_IMAGE_SIDE else {})
            layers.append(self.tiny_images if task.largest_image_side < _TINY_IMAGE_SIDE else {})
        if task.is_atari:  # whose rewards are clipped to their sign
            name = "general Atari"
            layers += [{"env.env_wrapper": "atari_default", "env.norm_reward.use_norm": False}, self.atari]
        if task.env_id in self.envs and _same_spaces(task, TASKS.get(task.env_id, task)):
            name = task.env_id
            layers.append(self.envs[task.env_id])
        return name, merge(*map(nest, layers))


def _same_spaces(task: Task, known: Task) -> bool:
    """Whether an env still has the known spaces. Wrappers and constructor arguments change them, but not its id."""
    return (task.obs_shape, task.action_kind) == (known.obs_shape, known.action_kind)
