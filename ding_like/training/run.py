"""One ``train`` call: opens its folder and trackers, drives the loop, and closes everything."""

import tempfile
from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from ding_like.config.resolve import as_tree
from ding_like.config.tree import storable
from ding_like.console import say
from ding_like.envs.source import EnvSource
from ding_like.training.checkpoint import Origin
from ding_like.training.core import Core
from ding_like.training.curve import draw_curve
from ding_like.training.driver import Callback, Driver, Records
from ding_like.training.folder import RunFolder
from ding_like.training.interrupts import Interrupts
from ding_like.training.judge import Judge
from ding_like.training.loops import Loop
from ding_like.training.plan import Plan, Standing
from ding_like.training.process import borrowed
from ding_like.training.replays import film
from ding_like.training.seeds import Stream, derive
from ding_like.training.snapshots import Snapshots
from ding_like.training.table import Table
from ding_like.training.trackers import Forgiven, Progress, TensorBoard
from ding_like.training.wandb_tracker import WandbTracker, wandb_wanted


@dataclass
class Run:
    """``judge`` gives the envs that evaluate. With ``resuming``, the policy has the state of the folder's snapshot."""

    axis: ClassVar[str]  # the column of the table in which the run's steps are counted

    core: Core
    judge: EnvSource | None
    folder: RunFolder
    origin: Origin
    plan: Plan
    callbacks: Sequence[Callback]
    resuming: bool

    def start(self, stack: ExitStack) -> tuple[Loop, Judge | None]:
        """Open what the run needs, on ``stack``. No file of the run may be touched yet."""
        raise NotImplementedError

    def train(self, task: str, settings: str) -> tuple[float | None, bool, str | None]:
        """Returns the best evaluation, whether it is solved, and the wandb run's URL. The arguments are for the log."""
        config, policy, start = self.core.config, self.core.policy, self.core.policy.counters.step
        stop_value, title = config.env.stop_value, f"{config.algorithm} on {task}"
        assert stop_value is not None
        opening = f"Resuming {title} at step {start:,}" if self.resuming else f"Training {title} with {settings}"
        say(f"{opening}. {self.plan.ending(stop_value)}")
        policy.generator.manual_seed(derive(config.seed, Stream.POLICY, start))
        for optimizer in policy.optimizers:
            optimizer.tie()

        seed = derive(config.seed, Stream.PROCESS, start)
        with Interrupts() as interrupts, borrowed(policy, seed), ExitStack() as stack:
            loop, judge = self.start(stack)
            # Only now, when the envs have shown that they work, is any file touched.
            stack.enter_context(self.folder.locked())
            with interrupts.holding():
                snapshots, table, standing = self._take_folder(stack, loop)
            wandb = self._start_wandb(stack, standing)
            trackers = [wandb] if wandb else []
            if self.plan.tensorboard:
                board = Forgiven("TensorBoard", lambda: TensorBoard(self.folder.tensorboard, start, self.axis))
                trackers.append(stack.enter_context(closing(board)))
            last_step = standing.first_step + self.plan.step
            progress = stack.enter_context(
                closing(Progress(start, last_step, self.plan.debug, self.plan.shows_progress))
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

    def _take_folder(self, stack: ExitStack, loop: Loop) -> tuple[Snapshots, Table, Standing]:
        folder, origin, policy, counters = self.folder, self.origin, loop.policy, loop.policy.counters
        origin.run_id, snapshot = folder.claim(origin.run_id, counters.step, must_match=self.resuming)
        snapshots = Snapshots(loop, folder, origin, self.plan)
        if snapshot:
            snapshots.go_on_from(snapshot)
        rows = snapshot.content["snapshot"]["rows"] if snapshot else None
        table = stack.enter_context(closing(Table(folder.metrics, policy.metrics, counters.step, rows)))
        folder.prepare(self.core.config, origin.run_id, policy.iteration)
        if snapshot and self.resuming:
            return snapshots, table, snapshots.resume(snapshot)
        now, evaluated = policy.iteration, self.core.evaluation_clock()[0]
        return snapshots, table, Standing(counters.step, counters.train_iter, evaluated, now, now, table.seconds)

    def _start_wandb(self, stack: ExitStack, standing: Standing) -> Forgiven | None:
        if standing.ended or not wandb_wanted():
            return None
        cfg = storable(as_tree(self.core.config))
        wandb = Forgiven("wandb", lambda: WandbTracker(self.folder.path, cfg, standing.wandb, self.axis))
        if wandb.inner:
            standing.wandb = wandb.inner.address
        return stack.enter_context(closing(wandb))

    def _send_replay(self, wandb: WandbTracker) -> None:
        if self.judge is None or not self.plan.evaluates:
            return
        with tempfile.TemporaryDirectory() as scratch:
            try:
                film(self.core, self.judge, Path(scratch), [self.core.config.seed], concatenate=True)
            except Exception as error:  # training has succeeded, and nobody asked this env to draw
                say(f"wandb gets no replay: {error}")
            else:
                for path in Path(scratch).glob("*.mp4"):
                    wandb.log_video(path)
