"""What users measure beside returns: ``is_success`` and ``cfg.env.info_keys`` in the last info of an episode."""

import statistics
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from ding_like.envs.base_env import IS_SUCCESS
from ding_like.utils.errors import UsageError
from ding_like.utils.log import warn_once

SUCCESS_RATE = "success_rate"

EpisodeInfo = dict[str, float]


def read_info(info: Mapping[str, Any], keys: Sequence[str]) -> EpisodeInfo:
    found = {}
    for key in keys:
        if key not in info:
            warn_once(f"cfg.env.info_keys has {key!r}, but an episode's last info does not. Its mean leaves those out.")
            continue
        try:
            found[key] = float(np.asarray(info[key]).item())
        except (TypeError, ValueError):
            raise UsageError(f"cfg.env.info_keys needs numbers, but info[{key!r}] is {info[key]!r}.") from None
    if info.get(IS_SUCCESS) is not None:
        found[SUCCESS_RATE] = float(np.all(info[IS_SUCCESS]))
    return found


def mean_infos(infos: Iterable[EpisodeInfo], prefix: str = "") -> dict[str, float]:
    """An episode without ``is_success`` counts as a failure, since many envs give it only when it is true."""
    infos = list(infos)
    means = {}
    for key in dict.fromkeys(key for info in infos for key in info):
        values = [info.get(key, 0.0) for info in infos if key in info or key == SUCCESS_RATE]
        means[prefix + key] = statistics.fmean(values)
    return means
