"""What a wandb sweep's agent asks of the process that it starts."""

import os
from pathlib import Path

from ding_like.config.common import Config
from ding_like.config.resolve import read_from_file
from ding_like.config.text_files import read_settings
from ding_like.config.tree import ConfigError, Tree
from ding_like.utils.errors import UsageError
from ding_like.utils.files import as_name
from ding_like.utils.log import log


def sweep_cfg(schema: type[Config]) -> Tree:
    """The sweep's parameters as a cfg, with an ``exp_name`` after the sweep and the run."""
    for name in ("WANDB_SWEEP_ID", "WANDB_SWEEP_PARAM_PATH"):
        if not os.environ.get(name):
            raise UsageError(f"wandb_sweep=True, but {name} is not set. Start the script with `wandb agent`.")
    path = Path(os.environ["WANDB_SWEEP_PARAM_PATH"])
    stored = read_settings(path)
    values = {key: entry["value"] for key, entry in stored.items() if isinstance(entry, dict) and "value" in entry}
    ours = {key: value for key, value in values.items() if _is_cfg_key(schema, str(key), value)}
    if others := [key for key in values if key not in ours]:
        near = schema.nearest(str(others[0]))
        hint = f"The nearest cfg key to {others[0]!r} is {near!r}." if near else f"No cfg key is near {others[0]!r}."
        if not ours:
            raise ConfigError(f"None of the sweep's parameters is a cfg key, so all its runs would be alike. {hint}")
        log.warning(f"These of the sweep's parameters are no cfg keys, and are left to your script: {others}. {hint}")
    folder = "-".join(filter(None, map(os.environ.get, ("WANDB_SWEEP_ID", "WANDB_RUN_ID"))))
    return read_from_file(schema, ours | {"exp_name": as_name(folder)}, path)


def _is_cfg_key(schema: type[Config], key: str, value: object) -> bool:
    first, dot, _ = key.partition(".")
    if first in ("env", "policy"):
        return bool(dot) or isinstance(value, dict)
    return first in schema.model_fields or first not in schema.nested({first: value})
