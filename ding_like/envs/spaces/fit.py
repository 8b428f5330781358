"""Whether an agent fits spaces other than those that it was made for: their shapes, bounds and ``start``."""

from typing import Any

import numpy as np
from gymnasium import spaces

from ding_like.config.common import EnvConfig
from ding_like.envs.spaces.actions import bounds_of
from ding_like.envs.spaces.env_spaces import EnvSpaces
from ding_like.envs.spaces.observations import Leaf
from ding_like.envs.spaces.tree import Path, categories, leaves, name_of
from ding_like.utils.errors import UsageError
from ding_like.utils.log import log

_ROUNDING = 1e-6  # bounds that are this near are the same, written in another dtype
_OTHER_UNITS = 100  # an image whose range is this many times another's has other units, as 255 is to 1
_USE_THE_SAME = "Use an env like the one that it was made for."


def check_env(agent: EnvSpaces, env: EnvSpaces, name: str) -> None:
    """Refuse an env that the agent would misread or give actions outside its space. Other bounds get a notice.

    The agent keeps its own spaces, so values pass between the two unchanged.
    """
    if agent.column_names:
        agent.column_names.check_order_is_stated()
    both = _Comparison(agent, env, name)
    both.check_summaries(masks=True)
    as_weights = "or make an agent for this env and pass the checkpoint as policy_state_dict=, which maps them."
    for what, ours, theirs in both.observations():
        if not _same_bounds(ours.space, theirs.space):
            if ours.categories is not None:
                both.refuse(what, ours.space, theirs.space, f"Give the env's space the same start, {as_weights}")
            both.compare_boxes(what, ours, theirs, _reach(theirs.space) / _reach(ours.space))

    our_actions, their_actions = dict(leaves(agent.action_space)), dict(leaves(env.action_space))
    is_reordered = agent.masked and list(our_actions) != list(their_actions)  # masks follow the order of the keys
    if is_reordered or _shapes(our_actions) != _shapes(their_actions):
        both.refuse("action space", agent.action_space, env.action_space, _USE_THE_SAME)
    for path, our_space in our_actions.items():
        their_space, what = their_actions[path], _part("action space", path)
        if not _lies_within(our_space, their_space):
            wrap = "gymnasium.wrappers.RescaleAction" if isinstance(our_space, spaces.Box) else "TransformAction"
            fix = f"Its actions would lie outside the env's bounds. Wrap the env in {wrap}, {as_weights}"
            both.refuse(what, our_space, their_space, fix)
        if not _same_bounds(our_space, their_space):
            both.notice(what, our_space, their_space, "Its actions stay within its own bounds.")


def check_weights(agent: EnvSpaces, stored: EnvSpaces, name: str, cfg: EnvConfig) -> None:
    """Refuse weights that would misread the agent's spaces. For other bounds, say how they are mapped."""
    both = _Comparison(agent, stored, name)
    both.check_summaries(masks=False)  # weights serve with masks or without
    by_position = "Values are matched by their position, the first with the first."
    for what, ours, theirs in both.observations():
        is_same = _same_bounds(ours.space, theirs.space)
        divides = cfg.image_input == "pixels" and not cfg.norm_obs.use_norm
        our_unit, their_unit = (255 if leaf.is_pixels and divides else 1 for leaf in (ours, theirs))
        if ours.categories is not None and not is_same:
            both.notice(what, ours.space, theirs.space, by_position)
        elif our_unit != their_unit or not is_same:
            both.compare_boxes(what, ours, theirs, _reach(theirs.space) / _reach(ours.space) * our_unit / their_unit)

    our_actions, their_actions = dict(leaves(agent.action_space)), dict(leaves(stored.action_space))
    if list(our_actions) != list(their_actions) and our_actions.keys() == their_actions.keys():
        both.refuse("action space", agent.action_space, stored.action_space, "Put the keys in the same order.")
    if _shapes(our_actions) != _shapes(their_actions):
        both.notice("action space", agent.action_space, stored.action_space, by_position)
        return
    scaled = f"Actions are {'stretched over' if cfg.act_scale else 'clipped to'} the agent's bounds."
    for path, our_space in our_actions.items():
        if not _same_bounds(our_space, their_actions[path]):
            effect = scaled if isinstance(our_space, spaces.Box) else by_position
            both.notice(_part("action space", path), our_space, their_actions[path], effect)


class _Comparison:
    """The agent's spaces beside those of an env or a checkpoint, which ``name`` stands for in messages."""

    def __init__(self, agent: EnvSpaces, other: EnvSpaces, name: str) -> None:
        self._agent = agent
        self._other = other
        self._name = name

    def check_summaries(self, *, masks: bool) -> None:
        theirs, ours = self._other.summary(masks=masks), self._agent.summary(masks=masks)
        if theirs != ours:
            raise UsageError(f"{self._name} has {theirs}, but the agent has {ours}. {_USE_THE_SAME}")
        for what, a, b in self.observations():
            if a.categories and b.categories and not np.array_equal(a.categories[1], b.categories[1]):
                self.refuse(what, a.space, b.space, _USE_THE_SAME)

    def observations(self) -> list[tuple[str, Leaf, Leaf]]:
        """For each part of an observation: its name, the agent's leaf and the other's."""
        pairs = zip(self._agent.observations.leaves, self._other.observations.leaves, strict=True)
        return [(_part("observation space", ours.path), ours, theirs) for ours, theirs in pairs]

    def compare_boxes(self, what: str, ours: Leaf, theirs: Leaf, ratio: float) -> None:
        """``ratio`` is that of the largest values that the network gets from each."""
        if ours.is_image and max(ratio, 1 / ratio) >= _OTHER_UNITS:
            fix = "The images have other units. Give them the same bounds and dtype."
            self.refuse(what, ours.space, theirs.space, fix)
        self.notice(what, ours.space, theirs.space, "Observations are not stretched from one's bounds to the other's.")

    def refuse(self, what: str, ours: Any, theirs: Any, fix: str) -> None:
        raise UsageError(f"{self._difference(what, ours, theirs)} {fix}")

    def notice(self, what: str, ours: Any, theirs: Any, effect: str) -> None:
        log.warning(f"{self._difference(what, ours, theirs)} {effect}")

    def _difference(self, what: str, ours: Any, theirs: Any) -> str:
        return " ".join(f"{self._name} has the {what} {theirs}, but the agent has {ours}.".split())


def _part(what: str, path: Path) -> str:
    return f"{what} part {name_of(path)!r}" if path else what


def _shapes(parts: dict[Path, Any]) -> dict[Path, Any]:
    return {path: (space.shape, isinstance(space, spaces.Box)) for path, space in parts.items()}


def _range(space: Any) -> tuple[np.ndarray, np.ndarray]:
    """The lowest and the highest value of each element."""
    if isinstance(space, spaces.Box):
        low, high = bounds_of(space)
        return low.ravel(), high.ravel()
    start, count = categories(space) or (np.zeros(1), np.full(1, 2))
    return start, start + count - 1


def _reach(space: Any) -> float:
    """The largest magnitude in a space, or NaN if that says nothing of its units."""
    largest = float(np.abs(_range(space)).max())
    return largest if 0 < largest < np.inf else np.nan


def _same_bounds(ours: Any, theirs: Any) -> bool:
    return all(np.allclose(a, b, _ROUNDING, 0) for a, b in zip(_range(ours), _range(theirs), strict=True))


def _lies_within(ours: Any, theirs: Any) -> bool:
    if ours.dtype.kind == "f" and theirs.dtype.kind != "f":
        return False
    (low, high), (their_low, their_high) = _range(ours), _range(theirs)
    above = (low >= their_low) | np.isclose(low, their_low, _ROUNDING, 0)
    below = (high <= their_high) | np.isclose(high, their_high, _ROUNDING, 0)
    return bool((above & below).all())
