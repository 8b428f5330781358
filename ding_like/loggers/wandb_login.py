"""Asks wandb whether the user has set it up, without a prompt and without the network."""

import os
import sys
from typing import Any

from ding_like.utils.log import warn_once

_UNLISTED_HOST = "https://unlisted.invalid"  # only looked up in the netrc file


def is_set_up() -> bool:
    """Whether wandb's settings say ``offline``, or it has a key for its server and is not ``disabled``."""
    # Importing wandb takes most of a second, and without any of these files it has nothing to find.
    if "wandb" not in sys.modules and not any(map(os.path.isfile, _files_of_wandb())):
        return False
    try:
        settings = _settings()
        if settings.mode in ("disabled", "offline", "dryrun"):
            return settings.mode != "disabled"
        if settings.api_key or settings.identity_token_file:
            return True
        # A netrc file's `default` entry answers for every host. That password was not meant for wandb.
        return _netrc_key(settings.base_url) not in (None, _netrc_key(_UNLISTED_HOST))
    except Exception as error:  # these parts of wandb are not public, and may change
        warn_once(
            f"wandb cannot say whether you are logged in ({type(error).__name__}: {error}), so it is not used. "
            "Set WANDB_MODE to online or disabled."
        )
        return False


def _global_settings_file() -> str:
    return os.path.expanduser(os.path.join(os.environ.get("WANDB_CONFIG_DIR") or "~/.config/wandb", "settings"))


def _files_of_wandb() -> list[str]:
    netrc_files = [os.environ["NETRC"]] if os.environ.get("NETRC") else ["~/.netrc", "~/_netrc"]
    return [*map(os.path.expanduser, netrc_files), _global_settings_file(), "wandb/settings", ".wandb/settings"]


def _settings() -> Any:
    """The settings that ``wandb.init`` would start from."""
    from wandb import Settings
    from wandb.sdk import wandb_setup

    session = wandb_setup._singleton  # noqa: SLF001
    if session and session.settings_if_loaded:  # the program has called `wandb.login` or `wandb.setup`
        return session.settings_if_loaded
    # Loading the session's own settings would contact Kubernetes and Jupyter, and `wandb.login` the server as well.
    settings = Settings(settings_system=_global_settings_file(), silent=True)
    settings.update_from_system_settings()
    settings.update_from_env_vars(dict(os.environ))
    return settings


def _netrc_key(host: str) -> str | None:
    from wandb.errors import AuthenticationError
    from wandb.sdk.lib.wbauth import read_netrc_auth

    try:
        return read_netrc_auth(host=host)
    except AuthenticationError as error:
        return str(error)  # a malformed key counts, so that `wandb.init` tells the user what is wrong with it
