"""The files of the models that the Trainer fits."""

from pathlib import Path
from typing import Any

from ding_like.checkpoint.migrations import upgrade_model
from ding_like.checkpoint.tensor_files import check_stored_finite, read_tensors, stored_weights, write_tensors
from ding_like.learn.trainable import saved_parts
from ding_like.offline.models.fitter import Fitter
from ding_like.policy.state import AgentState
from ding_like.utils.errors import UsageError
from ding_like.utils.files import check_version

FORMAT = "ding_like.model"
FORMAT_VERSION = 2


def write_model(path: Path, stage: str, model: Fitter, agent_state: AgentState) -> None:
    """Save a fitted model, with the spaces and the action scaling of ``agent_state``."""
    content: dict[str, Any] = {
        "format": FORMAT,
        "format_version": FORMAT_VERSION,
        "stage": stage,
        "cfg": model.cfg.model_dump(),
    }
    content |= {**agent_state.env_spaces.describe(), "act_scale": agent_state.config.env.act_scale}
    if not model.finished:
        content["generator"] = {model.device.type: model.generator.get_state()}
    write_tensors(path, {**content, "state": model.state_dict()})


def read_model(path: Path, stage: str) -> dict[str, Any]:
    content = read_tensors(path)
    if not isinstance(content, dict) or (content.get("format"), content.get("stage")) != (FORMAT, stage):
        raise UsageError(f"{path} is not a model of ding_like's stage {stage!r}. Move it away to train one.")
    check_version(path, content.get("format_version"), FORMAT_VERSION)
    return upgrade_model(content)


def restore_model(model: Fitter, content: dict[str, Any], path: Path) -> None:
    """Put what ``read_model`` gave for ``path`` into ``model``."""
    check_stored_finite(path, stored_weights(saved_parts(model), content["state"]))
    try:
        model.load_state_dict(content["state"])
    except RuntimeError as error:
        raise UsageError(f"{path} was trained with other settings or spaces. Move it away to train anew.") from error
