"""The one agent behind the five that learn from a dataset."""

import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from torch import nn

from ding_like.agent.base import Agent
from ding_like.agent.building import AgentArgs, AgentComponents, assemble
from ding_like.agent.restoring import rewind
from ding_like.agent.results import TrainingReturn
from ding_like.checkpoint.snapshot import TrainArgs
from ding_like.data.datasets.dataset import Dataset
from ding_like.data.datasets.loading import env_spaces_of, fitted_to, load_dataset, shaping_of
from ding_like.data.datasets.validation import with_spaces
from ding_like.envs.factory import EnvFactory
from ding_like.offline.evaluator import OfflineRun
from ding_like.offline.policies.mopo import Rules
from ding_like.training.bound_dataset import BoundDataset
from ding_like.training.runner import Callback
from ding_like.utils.arguments import Default, functions
from ding_like.utils.errors import UsageError
from ding_like.utils.files import PathLike
from ding_like.utils.log import log


class OfflineAgent(Agent):
    """Args:
    dataset: A ``Dataset``, or whatever ``load_dataset`` takes.
    env_id, env: The env that evaluates; by default the one that the dataset names, if any.
    seed, exp_name, model, cfg, policy_state_dict: As for the online agents.
    """

    _rules: Rules | None = None  # of a Trainer's app_config

    def __init__(
        self,
        dataset: Any,
        *,
        env_id: str | None = None,
        env: Any = None,
        seed: int = Default(0),
        exp_name: PathLike | None = None,
        model: nn.Module | None = None,
        cfg: PathLike | Mapping[str, Any] | None = None,
        policy_state_dict: PathLike | Mapping[str, Any] | None = None,
    ) -> None:
        arguments = {"env_id": env_id, "env": env, "seed": seed, "exp_name": exp_name, "model": model, "cfg": cfg}
        self._build(AgentArgs(self._schema, arguments | {"policy_state_dict": policy_state_dict, "dataset": dataset}))

    def _build(self, request: AgentArgs) -> None:
        data = load_dataset(dataset := request.arguments["dataset"])
        request.stated = {**request.stated, **shaping_of(data)}
        if source := _named_env(request, data) if request.env is None else request.source():
            self._adopt(assemble(request, self._policy_class, source, source.name, data))
        else:
            request.user = {**request.user, "env": {**request.user.get("env", {}), **shaping_of(data)}}
            data, name = with_spaces(data), Path(dataset).stem if isinstance(dataset, str | os.PathLike) else "dataset"
            self._adopt(assemble(request, self._policy_class, env_spaces_of(data), name, data))
        self._study(BoundDataset.of(dataset, self._parts.core.env_spaces, source.episode_cap if source else None, data))

    def _adopt(self, assembly: AgentComponents) -> None:
        super()._adopt(assembly)
        self._lessons: BoundDataset | None = None
        self.models: dict[str, Any] = {}  # those of a Trainer's finished stages

    def _study(self, lessons: BoundDataset) -> None:
        self._lessons, self._parts.origin.dataset = lessons, lessons.note

    def _lessons_from(self, source: Any) -> BoundDataset:
        note: Any = self._parts.origin.dataset
        return BoundDataset.of(source, self._parts.core.env_spaces, note["time_limit"])

    def _find_data(self, source: Any = None) -> BoundDataset:
        """A loaded agent reads its data only when it needs to."""
        if self._lessons is None:
            note: Any = self._parts.origin.dataset
            self._study(BoundDataset.again(note, source, self._parts.core.env_spaces, "load(path, dataset=...)"))
        assert self._lessons
        return self._lessons

    @property
    def dataset(self) -> Dataset:
        return self._find_data().dataset

    @property
    def global_step(self) -> int:
        return self.policy.counters.train_iter

    @property
    def test_policies(self) -> dict[str, Callable[..., Any]]:
        """``'main'`` gives greedy actions for a batch of observations and, if the env has them, their masks."""
        return {"main": lambda obs, masks=None: self._parts.core.act_on_batch(obs, masks)}

    def train(  # type: ignore[override]
        self,
        step: int = 20_000,
        *,
        evaluator_env_num: int | None = None,
        n_iter_save_ckpt: int = 1000,
        n_iter_log_show: int = 500,
        context: str | None = None,
        debug: bool = False,
        wandb_sweep: bool = False,
        max_seconds: float | None = None,
        patience: int | None = None,
        callbacks: Sequence[Callback] | None = None,
        save_seconds: float = 60,
        tensorboard: bool = False,
    ) -> TrainingReturn:
        """Take exactly ``step`` more gradient steps. The other arguments are those of the online agents."""
        self._check_idle("train")
        if wandb_sweep:
            self._join_sweep()
        if not self._has_env and (context or evaluator_env_num):
            raise UsageError("context and evaluator_env_num are about envs, and this agent has none. Leave them out.")
        plan = self._plan(
            {"step": step, "n_iter_log_show": n_iter_log_show, "n_iter_save_ckpt": n_iter_save_ckpt},
            {"evaluator_env_num": evaluator_env_num},
            *(max_seconds, patience, save_seconds, context, debug, tensorboard),
        )
        callbacks = functions("callbacks", callbacks)
        return self._run(plan, callbacks, self._find_data(), resuming=False)

    def resume(self, *, callbacks: Sequence[Callback] | None = None) -> TrainingReturn:  # type: ignore[override]
        """Finish the last ``train`` call of the run's folder, from its latest snapshot. Callbacks are not stored."""
        self._check_idle("resume")
        callbacks, lessons = functions("callbacks", callbacks), self._find_data()
        self._current()
        return self._run(rewind(self._parts, self._folder), callbacks, lessons, resuming=True)

    @property
    def _has_env(self) -> bool:
        parts = self._parts
        return parts.origin.own_env or parts.eval_env is not None or parts.core.config.env.env_id is not None

    def _run(self, plan: TrainArgs, callbacks: Sequence[Callback], lessons: Any, *, resuming: bool) -> TrainingReturn:
        core, parts = self._current(), self._parts
        if parts.origin.rules and self._rules is None:
            raise UsageError("This agent learned with a Trainer's reward_fn or done_fn. Run that Trainer to go on.")
        judge = parts.judge if self._has_env else None
        run = OfflineRun(core, judge, self._folder, parts.origin, plan, callbacks, resuming, lessons, self._rules)
        return self._drive(run, f"{len(lessons.dataset):,} transitions" + (f" of {judge.name}" if judge else ""))


def _named_env(request: AgentArgs, data: Dataset) -> EnvFactory | None:
    """The dataset's own env, if it can be made here and still fits."""
    if data.env_id is None:
        return None
    env_id = data.env_id.rpartition(":")[2]  # a file must not choose what is imported
    try:
        fitted_to(data, source := EnvFactory(env_id, request.stated))
    except Exception as error:
        log.warning(
            f"The dataset is of {env_id}, which cannot be used: {error} Going on without an env; env= gives one."
        )
        return None
    request.env = env_id
    return source
