"""The agent that learns from a dataset."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar

from ding_like.agent.arguments import AgentArgs
from ding_like.agent.base import AgentBase
from ding_like.agent.building import AgentComponents, build, env_factory_of
from ding_like.agent.online import with_options_of_train
from ding_like.agent.results import TrainingReturn
from ding_like.checkpoint.checkpoint import Checkpoint
from ding_like.checkpoint.train_args import TrainArgs
from ding_like.config.common import Config
from ding_like.config.offline import OfflineConfig
from ding_like.data.datasets.columns import require_rewards
from ding_like.data.datasets.dataset import Dataset
from ding_like.data.datasets.loading import env_spaces_of, fitted_to, fixed_source, load_dataset, shaping_of
from ding_like.data.datasets.sources import as_source, origin_of
from ding_like.data.datasets.validation import with_spaces
from ding_like.envs.factory import EnvFactory
from ding_like.offline.policies.bc import BCPolicy
from ding_like.offline.policies.mopo import StepRules
from ding_like.offline.report import Report, report_on
from ding_like.offline.session import OfflineSession
from ding_like.policy.state import ModelLike, copy_policy
from ding_like.training.bound_dataset import BoundDataset
from ding_like.training.callbacks import Callback, CallbackLike, as_callbacks
from ding_like.utils.arguments import Default
from ding_like.utils.errors import UsageError
from ding_like.utils.files import PathLike
from ding_like.utils.log import log


class OfflineAgent(AgentBase):
    """An offline agent, which learns from a dataset and uses an env only to evaluate.

    Args:
        dataset: A ``Dataset``, or whatever ``load_dataset`` takes.
        columns, read_options: As for ``load_dataset``: a table's columns and options, ``action_units`` and ``ignore``.
        env_id, env: The env that evaluates; by default the one that the dataset names, if any.
        seed, exp_name, model, cfg, policy_state_dict: As for the online agents.
    """

    config_class: ClassVar[type[Config]] = OfflineConfig
    logs_report = True  # after training without an env. A Trainer has evaluators of its own

    def __init__(
        self,
        dataset: Any,
        *,
        columns: Mapping[str, Any] | None = None,
        env_id: str | None = None,
        env: Any = None,
        seed: int = Default(0),
        exp_name: PathLike | None = None,
        model: ModelLike | None = None,
        cfg: PathLike | Mapping[str, Any] | None = None,
        policy_state_dict: PathLike | Mapping[str, Any] | None = None,
        **read_options: Any,
    ) -> None:
        args = AgentArgs.read(type(self), env_id, env, seed, exp_name, model, cfg, policy_state_dict)
        self._build(replace(args, dataset=as_source(dataset, columns, read_options)))

    def _build(self, args: AgentArgs) -> None:
        data = load_dataset(args.dataset)
        source = fixed_source(args.dataset)  # before any env is made, which may change the working directory
        args = replace(args.with_cfg({"env": shaping_of(data)}), dataset=source)
        args, factory = _with_datasets_env(args, data) if args.env is None else (args, env_factory_of(args))
        if factory:
            self._adopt(build(args, factory, factory.name, data))
        else:
            data = with_spaces(data)
            file = origin_of(source)
            name = Path(file).stem if isinstance(file, str | os.PathLike) else "dataset"
            self._adopt(build(args, env_spaces_of(data), name, data))
        time_limit = factory.episode_cap if factory else None
        self.use_dataset(BoundDataset.load(source, self.components.state.env_spaces, time_limit, data))

    def _adopt(self, components: AgentComponents) -> None:
        super()._adopt(components)
        self._data: BoundDataset | None = None
        self._step_rules: StepRules | None = None
        self.models: dict[str, Any] = {}  # those of a Trainer's finished stages

    # What `load` and the Trainer build on. None of this is public.

    def bind(self, source: Any) -> BoundDataset:
        """Any dataset, checked against this agent's spaces."""
        ref: Any = self.components.meta.dataset
        return BoundDataset.load(source, self.components.state.env_spaces, ref["time_limit"])

    def use_dataset(self, data: BoundDataset) -> None:
        if not isinstance(self.policy, BCPolicy):
            require_rewards(data.dataset, self.name)
        self._data = data
        self.components.meta.dataset = data.dataset_ref

    def bound_dataset(self, source: Any = None) -> BoundDataset:
        """The agent's own data. A loaded agent reads it only now, from ``source`` or else from where it was."""
        if self._data is None:
            ref: Any = self.components.meta.dataset
            env_spaces = self.components.state.env_spaces
            self.use_dataset(BoundDataset.reload(ref, source, env_spaces, "load(path, dataset=...)"))
        assert self._data
        return self._data

    @property
    def has_read_dataset(self) -> bool:
        return self._data is not None

    def use_step_rules(self, rules: StepRules) -> None:
        """Have known functions replace the rewards or ends that a dynamics model predicts."""
        self._step_rules = rules
        self.components.meta.extra["rules"] = True

    # Attributes and verbs.

    @property
    def dataset(self) -> Dataset:
        """The data that the agent learns from. A loaded agent reads it when it is first needed."""
        return self.bound_dataset().dataset

    @property
    def global_step(self) -> int:
        """The gradient steps so far, under D2C's name."""
        return self.policy.counters.train_iter

    @property
    def test_policies(self) -> dict[str, Callable[..., Any]]:
        """``'main'`` gives greedy actions for a batch of observations and, if the env has them, their masks."""
        return {"main": lambda obs, masks=None: self.components.state.act_on_batch(obs, masks)}

    @with_options_of_train(without=("collector_env_num", "demonstrations", "demo_share"))
    def train(self, step: int = 20_000, **options: Any) -> TrainingReturn:
        """Take exactly ``step`` more gradient steps. The other arguments are those of the online agents."""
        self.check_idle("train")
        if options.pop("wandb_sweep"):
            self._apply_sweep()
        if not self.components.envs.exist and (options["context"] or options["evaluator_env_num"]):
            raise UsageError("context and evaluator_env_num are about envs, and this agent has none. Leave them out.")
        callbacks = as_callbacks(options.pop("callbacks"))
        return self._run_training(self.train_args(step=step, **options), callbacks, resuming=False)

    def resume(self, *, callbacks: Sequence[CallbackLike] | None = None) -> TrainingReturn:
        """Finish the last ``train`` call of the run's folder, from its latest snapshot. Callbacks are not stored."""
        self.check_idle("resume")
        hooks = as_callbacks(callbacks)
        # Missing data and refused edits show before the agent is rewound.
        self.bound_dataset()
        self.current_state()
        return self._run_training(self.rewind(), hooks, resuming=True)

    def report(self) -> Report:
        """From the data alone: the policy's estimated value beside the data's own, and how far its actions stray."""
        return report_on(self.current_state(), self.dataset)

    def _run_training(self, args: TrainArgs, callbacks: Sequence[Callback], *, resuming: bool) -> TrainingReturn:
        data = self.bound_dataset()
        if self.components.meta.extra.get("rules") and self._step_rules is None:
            raise UsageError("This agent learned with a Trainer's reward_fn or done_fn. Run that Trainer to go on.")
        factory = self.components.envs.evaluation if self.components.envs.exist else None
        session = OfflineSession(
            state=self.current_state(),
            meta=self.components.meta,
            folder=self.run_folder,
            inputs=self._input_paths(data),
            args=args,
            callbacks=self._with_added_callbacks(callbacks),
            resuming=resuming,
            eval_env_factory=factory,
            eval_edits=self.components.envs.eval_edits,
            task_factory=self._registered_task(),
            data=data,
            step_rules=self._step_rules,
        )
        task = f"{len(data.dataset):,} transitions" + (f" of {factory.name}" if factory else "")
        result = self._run_session(session, task)
        if factory is None and self.logs_report:
            log.info(f"The best policy:\n{self._report_on_best()}")
        return result

    def _report_on_best(self) -> Report:
        """The agent keeps its latest weights."""
        best = Checkpoint(self.run_folder.best)
        state = copy_policy(self.components.state)
        state.policy.compile = self.policy.compile
        state.policy.load_state_dict({key: best.content[key] for key in state.policy.acting_state_dict()})
        return report_on(state, self.dataset, best.content["eval_value"])


def _with_datasets_env(args: AgentArgs, data: Dataset) -> tuple[AgentArgs, EnvFactory | None]:
    """The env that the dataset names, if it can be made here and still fits."""
    if data.env_id is None:
        return args, None
    named = replace(args, env=data.env_id.rpartition(":")[2])  # a file must not choose what is imported
    try:
        factory = env_factory_of(named)
        fitted_to(data, factory)
    except Exception as error:
        log.warning(
            f"The dataset is of {named.env}, which cannot be used: {error} Going on without an env; env= gives one."
        )
        return args, None
    return named, factory
