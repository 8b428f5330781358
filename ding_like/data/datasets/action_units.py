"""Brings a dataset's actions into the env's units.

DI-engine stores its policy's outputs. Its env wrapper then clips them to [-1, 1] and stretches that over the bounds.
"""

import numpy as np
from gymnasium import spaces

from ding_like.envs.spaces.actions import Actions
from ding_like.utils.errors import UsageError
from ding_like.utils.log import log


def in_env_units(stored: np.ndarray, space: spaces.Box, *, are_policy_outputs: bool) -> np.ndarray:
    """The actions that the env took. Unless they ``are_policy_outputs`` for certain, both readings must agree."""
    stretched = Actions(space, scale=True).split(stored)[0]
    if np.allclose(stretched, np.clip(stored, space.low, space.high), atol=1e-6):
        return stretched
    if not are_policy_outputs:
        raise UsageError(
            "The dataset has DI-engine's layout, which does not tell the units of its actions. Pass action_units='env' "
            f"if the env took them as they are, or action_units='policy' if [-1, 1] was stretched over {space}."
        )
    log.info(f"The dataset's actions are a policy's outputs. They are clipped to [-1, 1] and stretched over {space}.")
    return stretched
