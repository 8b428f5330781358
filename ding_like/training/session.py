"""One ``train`` call: opens its folder and trackers, drives the loop, and closes everything."""

import tempfile
from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from ding_like.checkpoint.checkpoint import CheckpointMeta
from ding_like.checkpoint.run_folder import RunFolder
from ding_like.checkpoint.snapshot import TrainArgs, TrainProgress
from ding_like.collect.backends import Envs, episode_runner_for, open_envs
from ding_like.collect.evaluator import EpisodeEvaluator, Evaluator
from ding_like.collect.video import record_video
from ding_like.config.resolve import as_tree
from ding_like.config.tree import storable
from ding_like.envs.envpool import open_pool
from ding_like.envs.factory import EnvFactory
from ding_like.envs.vector.watchdog import watched
from ding_like.loggers.base import ProgressLogger, SafeLogger, TensorBoardLogger
from ding_like.loggers.csv import CSVLogger
from ding_like.loggers.plot import draw_curve
from ding_like.loggers.wandb import WandbLogger, wandb_wanted
from ding_like.policy.state import AgentState
from ding_like.training.bound_dataset import BoundDataset
from ding_like.training.callbacks import Pilot
from ding_like.training.loops import Loop, make_loop
from ding_like.training.memory import check_memory
from ding_like.training.runner import Callback, Driver, Records
from ding_like.training.signals import Interrupts
from ding_like.training.store import Snapshots
from ding_like.utils.log import log, warn_once
from ding_like.utils.seeding import Stream, derive_seed, seeded_scope


@dataclass
class Run:
    """``judge`` gives the envs that evaluate. With ``resuming``, the policy has the state of the folder's snapshot."""

    axis: ClassVar[str]  # the column of the table in which the run's steps are counted

    core: AgentState
    judge: EnvFactory | None
    folder: RunFolder
    origin: CheckpointMeta
    plan: TrainArgs
    callbacks: Sequence[Callback]
    resuming: bool

    def start(self, stack: ExitStack) -> tuple[Loop, Evaluator | None]:
        """Open what the run needs, on ``stack``. No file of the run may be touched yet."""
        raise NotImplementedError

    def train(self, task: str, settings: str) -> tuple[float | None, bool, str | None]:
        """Returns the best evaluation, whether it is solved, and the wandb run's URL. The arguments are for the log."""
        config, policy, start = self.core.config, self.core.policy, self.core.policy.counters.step
        stop_value, title = config.env.stop_value, f"{config.algorithm} on {task}"
        assert stop_value is not None
        opening = f"Resuming {title} at step {start:,}" if self.resuming else f"Training {title} with {settings}"
        log.info(f"{opening}. {self.plan.ending(stop_value)}")
        policy.generator.manual_seed(derive_seed(config.seed, Stream.POLICY, start))
        for optimizer in policy.optimizers:
            optimizer.tie()

        seed = derive_seed(config.seed, Stream.PROCESS, start)
        with Interrupts() as interrupts, seeded_scope(policy, seed), ExitStack() as stack:
            loop, judge = self.start(stack)
            # Only now, when the envs have shown that they work, is any file touched.
            stack.enter_context(self.folder.locked())
            with interrupts.holding():
                snapshots, table, standing = self._take_folder(stack, loop)
            wandb = self._start_wandb(stack, standing)
            trackers = [wandb] if wandb else []
            if self.plan.tensorboard:
                board = SafeLogger("TensorBoard", lambda: TensorBoardLogger(self.folder.tensorboard, start, self.axis))
                trackers.append(stack.enter_context(closing(board)))
            last_step = standing.first_step + self.plan.step
            progress = stack.enter_context(
                closing(ProgressLogger(start, last_step, self.plan.debug, self.plan.shows_progress))
            )

            records = Records(self.folder, self.origin, snapshots, table, progress, trackers, self.callbacks)
            driver = Driver(loop, judge, self.plan, standing, records, interrupts)
            driver.run()
            draw_curve(self.folder.curve, self.folder.rows(), title, stop_value, self.axis)
            best = driver.best if judge else None
            if not (wandb and wandb.inner):
                return best, standing.solved, None
            with wandb.forgiving():
                self._send_replay(wandb.inner)
            return best, standing.solved, wandb.inner.url

    def _take_folder(self, stack: ExitStack, loop: Loop) -> tuple[Snapshots, CSVLogger, TrainProgress]:
        folder, origin, policy, counters = self.folder, self.origin, loop.policy, loop.policy.counters
        origin.run_id, snapshot = folder.claim(origin.run_id, counters.step, must_match=self.resuming)
        snapshots = Snapshots(loop, folder, origin, self.plan)
        if snapshot:
            snapshots.go_on_from(snapshot)
        rows = snapshot.content["snapshot"]["rows"] if snapshot else None
        table = stack.enter_context(closing(CSVLogger(folder.metrics, policy.metrics, counters.step, rows)))
        folder.prepare(self.core.config, origin.run_id, policy.iteration)
        if snapshot and self.resuming:
            return snapshots, table, snapshots.resume(snapshot)
        now, evaluated = policy.iteration, self.core.evaluation_clock()[0]
        return snapshots, table, TrainProgress(counters.step, counters.train_iter, evaluated, now, now, table.seconds)

    def _start_wandb(self, stack: ExitStack, standing: TrainProgress) -> SafeLogger | None:
        if standing.ended or not wandb_wanted():
            return None
        cfg = storable(as_tree(self.core.config))
        wandb = SafeLogger("wandb", lambda: WandbLogger(self.folder.path, cfg, standing.wandb, self.axis))
        if wandb.inner:
            standing.wandb = wandb.inner.address
        return stack.enter_context(closing(wandb))

    def _send_replay(self, wandb: WandbLogger) -> None:
        if self.judge is None or not self.plan.evaluates:
            return
        with tempfile.TemporaryDirectory() as scratch:
            try:
                record_video(self.core, self.judge, Path(scratch), [self.core.config.seed], concatenate=True)
            except Exception as error:  # training has succeeded, and nobody asked this env to draw
                log.warning(f"wandb gets no replay: {error}")
            else:
                for path in Path(scratch).glob("*.mp4"):
                    wandb.log_video(path)


@dataclass
class OnlineRun(Run):
    axis = "env_step"

    judge: EnvFactory
    source: EnvFactory  # may be the same
    demonstrations: BoundDataset | None
    pilot: Pilot | None

    def start(self, stack: ExitStack) -> tuple[Loop, Evaluator | None]:
        core, plan, demos = self.core, self.plan, None
        check_memory(core)
        collecting, evaluating = self._open_envs(stack)
        if self.demonstrations:
            self.demonstrations.observe(core)
            demos = self.demonstrations.replay(core), plan.demo_share
        loop = make_loop(core, collecting, self.source.episode_cap, plan.curious, demos)
        if self.pilot:
            self.pilot.begin(core, plan, self.resuming)
            loop.obey(self.pilot)
        if not plan.evaluates:
            return loop, None
        player = episode_runner_for(core, evaluating, self.judge.episode_cap)
        return loop, EpisodeEvaluator(core, player, loop.lend_envs if evaluating is collecting else None)

    def _open_envs(self, stack: ExitStack) -> tuple[Envs, Envs]:
        """Those that collect, and those that evaluate."""
        core, source, judge, plan, size = self.core, self.source, self.judge, self.plan, self.plan.collector_env_num
        open_vec_env = open_envs(stack, core, plan.debug)
        collecting: Envs
        if core.config.env.backend == "envpool":
            pool = open_pool(source, size, derive_seed(core.config.seed, Stream.COLLECT, core.policy.counters.env_step))
            collecting = stack.enter_context(watched(stack.enter_context(pool), core.config.env.step_timeout))
        else:
            if source.size not in (None, size):
                warn_once(
                    f"collector_env_num is {size}, but {source.name} has {source.size}, and that many will collect."
                )
            collecting = open_vec_env(source, size, plan.context)
        if not plan.evaluates or source.shares_instance_with(judge):
            return collecting, collecting
        context = None if judge.size else plan.context
        return collecting, open_vec_env(judge, plan.evaluator_env_num, context)
