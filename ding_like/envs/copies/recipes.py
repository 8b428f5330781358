"""Recipes for the objects that ``deepcopy`` and ``pickle`` get wrong: ``EzPickle`` envs, pygame's, and renderers."""

import copy
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

from gymnasium.utils import EzPickle

from ding_like.envs.copies.graph import held_by, is_own, package_of, walk

_ENGINES = ("Box2D", "ale_py")  # their objects cannot be copied, so an env's constructor makes them anew
_BOX2D_SETTINGS = {
    "b2World": ("gravity", "warmStarting", "continuousPhysics", "subStepping", "autoClearForces"),
    "b2FixtureDef": ("friction", "restitution", "density", "isSensor", "categoryBits", "maskBits", "groupIndex"),
}


class Recipe(NamedTuple):
    """How to copy an object: call ``make`` with ``arguments``, and give the result copies of the ``attributes``."""

    make: Callable[..., Any]
    arguments: tuple[Any, ...] = ()
    attributes: dict[str, Any] | None = None


def set_attributes(thing: Any, attributes: dict[str, Any]) -> None:
    vars(thing).update(attributes)


def recipe_for(thing: Any) -> Recipe | None:
    """None for an object that copies itself rightly."""
    kind = type(thing)
    package = package_of(thing)
    if isinstance(thing, type):
        return None
    if package == "pygame" and kind.__name__ == "Surface":
        return _surface_recipe(thing)
    if package == "pygame" and kind.__name__ == "Clock":
        return Recipe(_clock)
    if kind.__name__ == "MujocoRenderer":
        return Recipe(_blank, (kind,), vars(thing) | {"viewer": None, "_viewers": {}})
    if isinstance(thing, EzPickle) and kind.__getstate__ is EzPickle.__getstate__:
        return _ezpickle_recipe(thing)
    if package == "gymnasium" and (drawn := _drawn_on(thing)):
        return Recipe(_blank, (kind,), vars(thing) | drawn)
    return None


def is_rebuilt(recipe: Recipe) -> bool:
    return recipe.make is _rebuilt


def _drawn_on(thing: Any) -> dict[str, None]:
    """The windows and clocks of one of Gymnasium's envs, as they are before the first render brings them back."""
    attributes = {} if is_own(thing) else getattr(thing, "__dict__", {})
    names = ("screen", "window", "window_surface", "surf", "clock")
    return {name: None for name in names if package_of(attributes.get(name)) == "pygame"}


def _ezpickle_recipe(env: Any) -> Recipe:
    """``EzPickle`` would call the constructor and forget every edit. This keeps all attributes that can be copied."""
    attributes = vars(env) | _drawn_on(env)

    def holds_engine(value: Any) -> bool:
        kinds = {type(part) for part in walk([value], _short_of_envs)}
        return any(package_of(base) in _ENGINES for kind in kinds for base in kind.__mro__)

    native = [name for name, value in attributes.items() if holds_engine(value)]
    if not native:
        return Recipe(_blank, (type(env),), attributes)
    settings = {name: _box2d_settings(attributes.pop(name)) for name in native}
    return Recipe(_rebuilt, (type(env), env._ezpickle_args, env._ezpickle_kwargs, settings), attributes)  # noqa: SLF001


def _short_of_envs(thing: Any) -> list[Any]:
    return [] if isinstance(thing, EzPickle) else [part for part in held_by(thing) if not isinstance(part, EzPickle)]


def _box2d_settings(thing: Any) -> dict[str, Any]:
    """The settings that outlast a reset, which makes all bodies anew."""
    values = {name: getattr(thing, name) for name in _BOX2D_SETTINGS.get(type(thing).__name__, ())}
    return {name: tuple(value) if name == "gravity" else value for name, value in values.items()}


def _blank(kind: type) -> Any:
    return object.__new__(kind)


def _rebuilt(kind: type, args: Any, kwargs: Any, settings: dict[str, dict[str, Any]]) -> Any:
    env = kind(*copy.deepcopy(args), **copy.deepcopy(kwargs))
    for name, values in settings.items():
        for key, value in values.items():
            setattr(getattr(env, name), key, value)
    return env


def _surface_recipe(surface: Any) -> Recipe:
    pygame = sys.modules["pygame"]
    try:
        palette = [tuple(colour) for colour in surface.get_palette()] if surface.get_bitsize() == 8 else None
        layout = surface.get_size(), surface.get_flags() & pygame.SRCALPHA, surface.get_bitsize(), surface.get_masks()
        return Recipe(
            _surface, (layout, surface.get_buffer().raw, palette, surface.get_colorkey(), surface.get_alpha())
        )
    except pygame.error:  # its window has been closed
        return Recipe(_nothing)


def _surface(layout: tuple[Any, ...], pixels: bytes, palette: Any, colorkey: Any, alpha: int | None) -> Any:
    import pygame

    surface = pygame.Surface(*layout)
    surface.get_buffer().write(pixels)
    if palette:
        surface.set_palette(palette)
    surface.set_colorkey(colorkey)
    if alpha != surface.get_alpha():
        surface.set_alpha(alpha)
    return surface


def _clock() -> Any:
    import pygame

    return pygame.time.Clock()


def _nothing() -> None:
    return None
