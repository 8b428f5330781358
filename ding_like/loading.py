"""An agent from a checkpoint or a run's folder."""

from typing import Any

from torch import nn

from ding_like.agent.base import Agent
from ding_like.agent.building import reassemble
from ding_like.bonus.catalog import supported_algo
from ding_like.checkpoint.checkpoint import Checkpoint
from ding_like.checkpoint.run_folder import DEFINITIONS_RUN, RunFolder
from ding_like.offline.agent import OfflineAgent
from ding_like.offline.agents import OFFLINE_AGENTS
from ding_like.utils.errors import UsageError
from ding_like.utils.files import PathLike, user_path

KINDS: dict[str, type[Agent]] = {**supported_algo, **OFFLINE_AGENTS}


def load(
    path: PathLike, *, model: nn.Module | None = None, env: Any = None, eval_env: Any = None, dataset: Any = None
) -> Agent:
    """Open a checkpoint file, or the latest state in a run's folder. Nothing in the file is run or imported.

    A model of your own must be passed again. So must an env of your own, unless you only call ``act``. An offline
    agent that is to train further needs its ``dataset`` again if that has moved, or was never a file.
    """
    path = user_path(path)
    if RunFolder(path / DEFINITIONS_RUN).identity.is_file() and not RunFolder(path).checkpoints.exists():
        path /= DEFINITIONS_RUN
    folder = RunFolder(path if path.is_dir() else path.resolve().parent.parent)
    checkpoint = folder.latest() if path.is_dir() else Checkpoint(path)
    if not checkpoint.is_ours:
        raise UsageError(
            f"{checkpoint.name} was not written by ding_like. If DI-engine wrote it, pass it to its algorithm's "
            "agent with its cfg: DQNAgent(cfg=cfg, policy_state_dict=path)."
        )
    if (algorithm := checkpoint.content["algorithm"]) not in KINDS:
        raise UsageError(f"{checkpoint.name} is a checkpoint of {algorithm!r}, which this ding_like does not have.")
    kind = KINDS[algorithm]
    # A run's folder may have been moved or renamed since.
    in_folder = path.is_dir() or path.resolve().parent == folder.checkpoints
    cfg = {"exp_name": str(folder.path)} if in_folder else {}
    if checkpoint.origin.definition and model is None and eval_env is None and dataset is None:
        from ding_like.spec import Model

        return Model._from_checkpoint(checkpoint, folder.path if in_folder else path.parent / "run", env).agent
    agent = kind.__new__(kind)
    agent._adopt(reassemble(kind._schema, kind._policy_class, checkpoint, cfg, model, env, eval_env))
    if dataset is not None:
        if not isinstance(agent, OfflineAgent):
            raise UsageError(f"{algorithm} takes no dataset. Pass demonstrations to train() or resume().")
        agent._find_data(dataset)
    return agent
