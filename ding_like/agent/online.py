"""The agent that learns by acting in envs."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from ding_like.agent.base import AgentBase
from ding_like.agent.building import AgentArgs, AgentBuilder
from ding_like.agent.registry import registered
from ding_like.agent.results import TrainingReturn
from ding_like.checkpoint.train_args import TrainArgs
from ding_like.data.datasets.columns import require_rewards
from ding_like.data.datasets.loading import fixed_source
from ding_like.policy.base.off_policy import OffPolicyBase
from ding_like.policy.state import ModelLike
from ding_like.training.bound_dataset import BoundDataset
from ding_like.training.callbacks import Callback, CallbackLike, RNDCallback, as_callbacks
from ding_like.training.session import OnlineSession
from ding_like.utils.arguments import Default, share
from ding_like.utils.errors import UsageError
from ding_like.utils.files import PathLike


class Agent(AgentBase):
    """An online agent. A subclass names its algorithm by ``policy_class``, and may give ``presets``.

    Args:
        env_id: Any registered Gymnasium id. It beats ``cfg.env.env_id``.
        env: A Gymnasium env or vector env, a function that makes one, or a ``BaseEnv``. It beats ``env_id``.
        seed: Fixes the first weights and all that follows.
        exp_name: The run's folder; by default ``<env_id>-<algorithm>``.
        model: A module that behaves like the algorithm's own, or a function that makes one. That takes no argument, or
            ``cfg.policy.model``, which has the shapes.
        cfg: Settings in DI-engine's layout, or a YAML or JSON file of them, laid over the preset.
        policy_state_dict: A checkpoint of ours or of DI-engine's: its path, or the loaded dict.
        eval_env: An id, or whatever ``env`` takes, to be used for evaluation and ``deploy`` in its place.
    """

    def __init__(
        self,
        env_id: str | None = None,
        env: Any = None,
        seed: int = Default(0),
        exp_name: PathLike | None = None,
        model: ModelLike | None = None,
        cfg: PathLike | Mapping[str, Any] | None = None,
        policy_state_dict: PathLike | Mapping[str, Any] | None = None,
        *,
        eval_env: Any = None,
    ) -> None:
        args = AgentArgs(env_id, env, seed, exp_name, model, cfg, policy_state_dict, eval_env)
        self._build(AgentBuilder(type(self), args))

    def _build(self, builder: AgentBuilder) -> None:
        factory = builder.env_factory()
        self._adopt(builder.build(factory, factory.name))

    def train(
        self,
        step: int = 10_000_000,
        collector_env_num: int | None = None,
        evaluator_env_num: int | None = None,
        n_iter_save_ckpt: int = 1000,
        context: str | None = None,
        debug: bool = False,
        wandb_sweep: bool = False,
        *,
        n_iter_log_show: int = 500,
        max_seconds: float | None = None,
        patience: int | None = None,
        callbacks: Sequence[CallbackLike] | None = None,
        save_seconds: float = 60,
        tensorboard: bool = False,
        demonstrations: Any = None,
        demo_share: float | None = None,
    ) -> TrainingReturn:
        """Train for ``step`` more env steps, or until ``cfg.env.stop_value`` is confirmed on fresh episodes.

        Args:
            collector_env_num, evaluator_env_num: How many envs run side by side; by default as in ``cfg.env``.
            n_iter_save_ckpt, n_iter_log_show: Iterations between checkpoints, and between rows of metrics.
            context: 'fork', 'spawn' or 'forkserver' puts each env in a process of its own.
            debug: Keeps envs in this process, and prints every row of metrics.
            wandb_sweep: Applies the wandb sweep's parameters to the cfg, and names the folder after the sweep and run.
            max_seconds: Also stop after this time.
            patience: Also stop after this many evaluations in a row without a new best.
            callbacks: ``Callback`` objects, or functions that get each row of metrics. Returning True ends the run.
            save_seconds: The longest time between the snapshots from which ``resume`` goes on.
            tensorboard: Also log to ``exp_name/tensorboard``.
            demonstrations: A dataset, or whatever ``load_dataset`` takes, that gives a part of every batch.
            demo_share: The size of that part; by default a half.
        """
        self.check_idle("train")
        if wandb_sweep:
            self._apply_sweep()
        demos = self.bind_demonstrations(demonstrations)
        if demo_share is not None and not demos:
            raise UsageError("demo_share is the share of demonstrations= in a batch. Pass those, or leave it out.")
        args = self.train_args(
            step=step,
            n_iter_log_show=n_iter_log_show,
            n_iter_save_ckpt=n_iter_save_ckpt,
            collector_env_num=collector_env_num,
            evaluator_env_num=evaluator_env_num,
            max_seconds=max_seconds,
            patience=patience,
            save_seconds=save_seconds,
            context=context,
            debug=debug,
            tensorboard=tensorboard,
        )
        if demos:
            demo_share = 0.5 if demo_share is None else share("demo_share", demo_share)
            args = replace(args, demonstrations=demos.dataset_ref, demo_share=demo_share)
        hooks = as_callbacks(callbacks)
        # A snapshot stores no callback, so it notes the one that `resume` has to bring back by itself.
        args = replace(args, use_rnd=any(isinstance(each, RNDCallback) for each in hooks))
        return self.run_training(args, hooks, demos)

    def resume(self, *, callbacks: Sequence[CallbackLike] | None = None, demonstrations: Any = None) -> TrainingReturn:
        """Finish the last ``train`` call of the run's folder, from its latest snapshot.

        Callbacks are not stored, and neither are demonstrations that did not come from a file.
        """
        self.check_idle("resume")
        hooks = as_callbacks(callbacks)
        demonstrations = fixed_source(demonstrations)
        env_spaces = self.current_state().env_spaces
        args = self.rewind()
        demos = None
        if args.demonstrations:
            demos = BoundDataset.reload(args.demonstrations, demonstrations, env_spaces, "resume(demonstrations=...)")
        elif demonstrations is not None:
            raise UsageError("The run had no demonstrations. To start using some, call train(demonstrations=...).")
        if args.use_rnd:
            hooks.insert(0, RNDCallback())
        return self.run_training(args, hooks, demos, resuming=True)

    # What the command line and definitions build on. Neither is public.

    def bind_demonstrations(self, source: Any) -> BoundDataset | None:
        if source is None:
            return None
        if not isinstance(self.policy, OffPolicyBase):
            agents = registered(offline=False)
            able = ", ".join(name for name, agent in agents.items() if issubclass(agent.policy_class, OffPolicyBase))
            raise UsageError(f"{self.name} learns only from its own actions. For demonstrations, use one of: {able}.")
        source = fixed_source(source)  # a loaded agent makes its env only now
        demos = BoundDataset.load(source, self.components.state.env_spaces, self.components.env_factory.episode_cap)
        require_rewards(demos.dataset, self.name)
        return demos

    def run_training(
        self, args: TrainArgs, callbacks: Sequence[Callback], demos: BoundDataset | None, *, resuming: bool = False
    ) -> TrainingReturn:
        components = self.components
        session = OnlineSession(
            state=self.current_state(),
            meta=components.meta,
            folder=self.run_folder,
            inputs=self._input_paths(demos),
            args=args,
            callbacks=self._with_added_callbacks(callbacks),
            resuming=resuming,
            eval_env_factory=components.eval_env_factory,
            eval_edits=components.eval_edits,
            env_factory=components.env_factory,
            train_edits=components.train_edits,
            demonstrations=demos,
            loop_options=components.loop_options,
        )
        return self._run_session(session, components.env_factory.name)
