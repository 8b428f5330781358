"""The Trainer's agent stage for our offline agents, which train in a run folder beside the stage's files."""

from pathlib import Path

from ding_like.agent.building import restore
from ding_like.agent.restoring import rewind
from ding_like.checkpoint.checkpoint import Checkpoint, checkpoint_content
from ding_like.checkpoint.run_folder import RunFolder
from ding_like.checkpoint.tensor_files import write_tensors
from ding_like.config.resolve import as_tree
from ding_like.config.section import Role
from ding_like.config.trainer import TrainerConfig
from ding_like.config.tree import Tree, at, flatten, merge, nest, storable, under
from ding_like.loggers.base import Row
from ding_like.loggers.csv import COLUMNS
from ding_like.offline.agent import OfflineAgent
from ding_like.offline.d2c.stage_runner import StageCallback
from ding_like.offline.d2c.stages import Stage
from ding_like.utils.errors import DamagedFile
from ding_like.utils.log import log


def configure(agent: OfflineAgent, cfg: TrainerConfig) -> None:
    """Copy the keys of the Trainer's config that concern the agent into the agent's cfg."""
    train = cfg.train
    tree = as_tree(agent.current_state().config)
    shared = {"batch_size": train.batch_size, "discount_factor": train.discount, "target_theta": train.update_rate}
    changes: Tree = {f"policy.learn.{key}": value for key, value in shared.items() if key in tree["policy"]["learn"]}
    changes["policy.fqe.discount"] = train.discount
    changes |= {"policy.device": train.device, "env.n_evaluator_episode": cfg.eval.n_eval_episodes}
    changes = {key: value for key, value in changes.items() if value is not None}
    for key, value in cfg.model.chosen.hyper_params.items():
        changes[f"policy.{key}" if key in tree["policy"] else f"policy.learn.{key}"] = value
    dynamics = at(merge(tree, nest(changes)), "policy.dynamics")
    if dynamics and not agent.global_step:
        has_budget = "d" in cfg.model.chosen.train_schedule or "steps" in train.dynamics.model_fields_set
        kept_steps = {} if has_budget else {"steps": dynamics["steps"]}
        changes["policy.dynamics"] = cfg.stage("d", dynamics).model_dump() | kept_steps
    agent.edit_cfg(nest(changes | {"policy.eval.evaluator.eval_freq": train.eval_freq}))


def learning_settings(agent: OfflineAgent) -> Tree:
    """The part of an agent's cfg that decides what it learns, and the shapes of its weights."""
    config = agent.current_state().config
    learning = config.keys_with(Role.LEARNING)
    exceptions = config.keys_with(Role.NOT_LEARNING)
    current = flatten(storable(as_tree(config)))
    defaults = flatten(storable(as_tree(config.parse({}))))
    # Keys at their defaults are left out, so that a key which a later release adds changes nothing.
    changed = {key: value for key, value in current.items() if value != defaults.get(key)}
    settings = {key: value for key, value in changed.items() if under(key, learning) and not under(key, exceptions)}
    return settings | {"shapes": [list(each.shape) for each in agent.policy.model.parameters()]}


class OwnAgentStage(Stage):
    """The agent stage of a built-in agent, run by the agent's ``train`` with the stage's tasks as a callback."""

    key = "agent"

    def __init__(self, agent: OfflineAgent, prefix: Path) -> None:
        self.step = agent.global_step
        self._agent = agent
        self._folder = RunFolder(f"{prefix}_run")
        agent.edit_cfg({"exp_name": str(self._folder.path)})

    def read_row(self, row: Row) -> None:
        self.step = int(row["train_iter"])
        self.info = {name: value for name, value in row.items() if name == "eval_return" or name not in COLUMNS}

    def save(self, prefix: str) -> None:
        content = checkpoint_content(self._agent.components.state, self._agent.components.meta)
        write_tensors(Path(f"{prefix}.pth"), content)
        policy_only = {
            key: part for key, part in content.items() if not key.startswith(("optimizer", "target", "dynamics"))
        }
        write_tensors(Path(f"{prefix}_policy.pth"), policy_only)

    def restore(self, prefix: str, _step: int) -> None:
        """Restore from the run's snapshot, which is newer, if there is one; else from the stage's file."""
        components = self._agent.components
        path = Path(f"{prefix}.pth")
        if not self._rewind(has_other_state=path.is_file()) and path.is_file():
            restore(Checkpoint(path), components.state, own_model=components.meta.own_model)
        self.step = self._agent.global_step

    def _rewind(self, *, has_other_state: bool) -> bool:
        """Go back to the run's last whole snapshot, and say whether there is one."""
        if not self._folder.has_snapshot:
            return False
        components = self._agent.components
        components.meta.run_id = self._folder.run_id
        try:
            rewind(components, self._folder)
        except DamagedFile as error:
            if not has_other_state:
                raise
            components.meta.run_id = None  # so that a new run starts, and the damaged one is moved aside
            log.warning(f"{error} Falling back to the stage's own file.")
            return False
        return True

    def run(self, tasks: StageCallback, summary_freq: int) -> None:
        self._agent.logs_report = False
        rows = self._folder.rows()
        if self.step != tasks.files.step and rows and rows[-1]["train_iter"] == self.step:
            self.read_row(rows[-1])  # the run may have been interrupted during this step's tasks
            tasks.run_tasks()
        if self._unfinished_call() == (self.step, tasks.last_step):
            self._agent.resume(callbacks=[tasks])
        elif self.step < tasks.last_step:
            self._agent.train(tasks.last_step - self.step, n_iter_log_show=summary_freq, callbacks=[tasks])
        if tasks.files.step != self.step:  # the run reached its stop_value and ended early
            tasks.last_step = self.step
            tasks.run_tasks()

    def _unfinished_call(self) -> tuple[int, int] | None:
        """The current step and the last step of an interrupted ``train`` call, if there is one."""
        if not self._folder.snapshot.is_file() or self._folder.run_id != self._agent.components.meta.run_id:
            return None
        checkpoint = self._folder.latest()
        snapshot = checkpoint.snapshot
        assert snapshot is not None
        return checkpoint.step, snapshot.progress.first_step + snapshot.args.step
