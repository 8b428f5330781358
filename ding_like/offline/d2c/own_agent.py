"""The agent stage for our five, which train under the library's driver in a run folder beside the stage's files."""

import functools
import math
from pathlib import Path

from ding_like.agent.building import restore
from ding_like.agent.restoring import rewind
from ding_like.checkpoint.checkpoint import Checkpoint, checkpoint_content
from ding_like.checkpoint.run_folder import RunFolder
from ding_like.checkpoint.tensor_files import write_tensors
from ding_like.config.resolve import as_tree
from ding_like.config.trainer import TrainerConfig
from ding_like.config.tree import Tree, at, flatten, merge, nest, storable, under
from ding_like.loggers.csv import COLUMNS, Row
from ding_like.offline.agent import OfflineAgent
from ding_like.offline.d2c.stage_runner import StageRunner
from ding_like.offline.d2c.stages import Stage

_LEARNING = ("seed", "policy", *(f"env.{key}" for key in ("norm_obs", "norm_reward", "reward_scale", "rew_clip")))
_NOT_LEARNING = tuple(f"policy.{key}" for key in ("eval", "fqe", "cuda", "device", "compile"))


def edit(agent: OfflineAgent, changes: Tree) -> None:
    agent.cfg = agent._view(merge(as_tree(agent._current().config), nest(changes)))
    agent._current()


def configure(agent: OfflineAgent, cfg: TrainerConfig) -> None:
    """Put the keys of the Trainer's config that bear on the agent into its cfg."""
    train, tree = cfg.train, as_tree(agent._current().config)
    shared = {"batch_size": train.batch_size, "discount_factor": train.discount, "target_theta": train.update_rate}
    learn = tree["policy"]["learn"]
    changes: Tree = {f"policy.learn.{key}": value for key, value in shared.items() if key in learn}
    changes["policy.fqe.discount"] = train.discount
    changes |= {"policy.device": train.device, "env.n_evaluator_episode": cfg.eval.n_eval_episodes}
    changes = {key: value for key, value in changes.items() if value is not None}
    for key, value in cfg.model.chosen.hyper_params.items():
        changes[f"policy.{key}" if key in tree["policy"] else f"policy.learn.{key}"] = value
    if (dynamics := at(merge(tree, nest(changes)), "policy.dynamics")) and not agent.global_step:
        has_budget = "d" in cfg.model.chosen.train_schedule or "steps" in train.dynamics.model_fields_set
        own = {} if has_budget else {"steps": dynamics["steps"]}
        changes["policy.dynamics"] = cfg.stage("d", dynamics).model_dump() | own
    edit(agent, changes | {"policy.eval.evaluator.eval_freq": train.eval_freq})


def learning_settings(agent: OfflineAgent) -> Tree:
    """The part of its cfg that decides what it learns, and the shapes of its weights."""
    config = agent._current().config
    own, defaults = (flatten(storable(as_tree(each))) for each in (config, config.parse({})))
    flat = {key: value for key, value in own.items() if value != defaults.get(key)}  # so that new keys change nothing
    settings = {key: value for key, value in flat.items() if under(key, _LEARNING) and not under(key, _NOT_LEARNING)}
    return settings | {"shapes": [list(each.shape) for each in agent.policy.model.parameters()]}


class OwnAgentStage(Stage):
    key = "agent"

    def __init__(self, agent: OfflineAgent, prefix: Path) -> None:
        self._agent, self._folder, self.step = agent, RunFolder(f"{prefix}_run"), agent.global_step
        edit(agent, {"exp_name": str(self._folder.path)})

    def save(self, prefix: str) -> None:
        content = checkpoint_content(self._agent._parts.core, self._agent._parts.origin)
        write_tensors(Path(f"{prefix}.pth"), content)
        to_act = {key: part for key, part in content.items() if not key.startswith(("optimizer", "target", "dynamics"))}
        write_tensors(Path(f"{prefix}_policy.pth"), to_act)

    def restore(self, prefix: str, _step: int) -> None:
        """From the run's snapshot, which is newer, if that is there."""
        parts = self._agent._parts
        if self._folder.snapshot.is_file():
            parts.origin.run_id = self._folder.run_id
            rewind(parts, self._folder)
        elif (path := Path(f"{prefix}.pth")).is_file():
            restore(Checkpoint(path), parts.core, own_model=parts.origin.own_model)
        self.step = self._agent.global_step

    def run(self, duties: StageRunner) -> None:
        agent, last, period = self._agent, duties.last_step, math.gcd(*duties.periods)
        tend = functools.partial(self._tend, duties)
        if self.step != duties.files.step and (rows := self._folder.rows()):  # it may have broken off amid its duties
            self._tend(duties, rows[-1], again=True)
        if self._unfinished() == (self.step, last, period):
            agent.resume(callbacks=[tend])
        elif self.step < last:
            agent.train(last - self.step, n_iter_log_show=period, callbacks=[tend])
        if duties.files.step != self.step:  # a stop value has ended it early
            duties.last_step = self.step
            duties.tend()

    def _unfinished(self) -> tuple[int, int, int] | None:
        """Of a ``train`` call that broke off: where it stands, where it ends, and how often it logs."""
        if not self._folder.snapshot.is_file() or self._folder.run_id != self._agent._parts.origin.run_id:
            return None
        snapshot = self._folder.latest()
        plan, standing = (snapshot.content["snapshot"][key] for key in ("plan", "standing"))
        return snapshot.step, standing["first_step"] + plan["step"], plan["n_iter_log_show"]

    def _tend(self, duties: StageRunner, row: Row, again: bool = False) -> None:
        if row["train_iter"] == self.step if again else row["train_iter"] > self.step:
            self.step = int(row["train_iter"])
            self.info = {name: value for name, value in row.items() if name == "eval_return" or name not in COLUMNS}
            duties.tend()
