"""The files of the models that the Trainer fits."""

from pathlib import Path
from typing import Any

from ding_like.checkpoint.tensor_files import read_tensors, write_tensors
from ding_like.offline.models.fitter import Fitter
from ding_like.policy.state import AgentState
from ding_like.utils.errors import UsageError
from ding_like.utils.files import check_version

FORMAT = "ding_like.model"
FORMAT_VERSION = 1


def write_model(path: Path, stage: str, model: Fitter, agent_state: AgentState) -> None:
    """Save a fitted model, with the spaces and the action scaling of ``agent_state``."""
    content = {"format": FORMAT, "format_version": FORMAT_VERSION, "stage": stage, "cfg": model.cfg.model_dump()}
    content |= {**agent_state.env_spaces.describe(), "act_scale": agent_state.config.env.act_scale}
    write_tensors(path, {**content, "state": model.state_dict()})


def read_model(path: Path, stage: str) -> dict[str, Any]:
    content = read_tensors(path)
    if not isinstance(content, dict) or (content.get("format"), content.get("stage")) != (FORMAT, stage):
        raise UsageError(f"{path} is not a model of ding_like's stage {stage!r}. Move it away to train one.")
    check_version(path, content.get("format_version"), FORMAT_VERSION)
    return content
