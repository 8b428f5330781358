"""Trains the models that an offline algorithm needs, one after another."""

import functools
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from ding_like.config.trainer import STAGES
from ding_like.config.tree import Tree, storable, under
from ding_like.data.batch import Batch
from ding_like.data.datasets.dataset import fingerprint
from ding_like.data.datasets.loading import load_dataset
from ding_like.data.datasets.tensors import as_tensors
from ding_like.loggers.base import Logger, SafeLogger, summary_writer
from ding_like.loggers.wandb import WandbLogger, wandb_wanted
from ding_like.offline.agent import OfflineAgent
from ding_like.offline.agents import BCAgent
from ding_like.offline.d2c.base_trainer import BaseTrainer
from ding_like.offline.d2c.buffer import ReplayBuffer
from ding_like.offline.d2c.lea_env import AppRules, LeaEnv
from ding_like.offline.d2c.own_agent import OwnAgentStage, configure, learning_settings
from ding_like.offline.d2c.stage_files import StageFiles
from ding_like.offline.d2c.stage_runner import StageRunner
from ding_like.offline.d2c.stages import HOOKS, AgentStage, HookStage, ModelStage, Stage
from ding_like.offline.models.behaviour import BehaviourModel
from ding_like.offline.models.dynamics import Dynamics
from ding_like.offline.models.fitted_q import FittedQ, with_logged_actions
from ding_like.offline.models.fitter import Fitter
from ding_like.offline.models.vae import StateVAE
from ding_like.policy.state import AgentState
from ding_like.utils.errors import UsageError, UsageTypeError
from ding_like.utils.files import PathLike, locked, user_path
from ding_like.utils.log import log
from ding_like.utils.seeding import borrowed_for, seeded_scope

_IN_ORDER = 0.25  # the least share of rows that end an episode, or that the next row goes on from


class Trainer(BaseTrainer):
    """``evaluator`` is a ``BaseEval``. ``models`` holds those of the finished stages, by their keys in the schedule."""

    def __init__(
        self, agent: Any, train_data: Any, config: Any, env: LeaEnv | None = None, evaluator: Any = None
    ) -> None:
        if not isinstance(agent, OfflineAgent) and not hasattr(agent, "train_step"):
            raise UsageTypeError(f"agent must be an offline agent or a BaseAgent, not {type(agent).__name__}.")
        super().__init__(agent, env, train_data, config)
        self._evaluator, self._rules = evaluator, AppRules(config)
        self._name = type(agent).__name__.removesuffix("Agent").lower() or "agent"
        self._tracker: Logger | None = None
        self._settings: dict[str, Tree] = {}  # of the stages that have begun
        self.models: dict[str, Any] = getattr(agent, "models", {})
        if isinstance(agent, OfflineAgent):
            configure(agent, self._cfg)

    @staticmethod
    def check_ckpt(_model_ckpt_dir: PathLike) -> tuple[Any, str]:
        """A TensorBoard writer, or None if the model with this prefix is trained; and the folder of its log."""
        log = f"{_model_ckpt_dir}_train_log"
        return None if Path(f"{_model_ckpt_dir}.pth").exists() else summary_writer(Path(log)), log

    def train(self) -> None:
        vars(self).pop("_student", None)  # a ReplayBuffer may have changed since
        options = self._cfg.train.wandb.model_dump(exclude_none=True)
        with ExitStack() as stack:
            if options["mode"] != "disabled" if "mode" in options else wandb_wanted():
                folder, cfg = user_path(self._cfg.train.model_dir), storable(self._cfg.model_dump())
                tracker = SafeLogger("wandb", lambda: WandbLogger(folder, cfg, None, "train_iter", **options))
                self._tracker = stack.enter_context(closing(tracker))
                stack.callback(setattr, self, "_tracker", None)
            for key in self._cfg.model.chosen.train_schedule:
                getattr(self, f"_train_{STAGES[key]}")()

    def _train_behavior(self) -> None:
        def make(cfg: Any, core: AgentState) -> Fitter:
            self._student._find_data().observe(core)
            return BehaviourModel(cfg, core)

        self._train_model("b", make, like_agent=("policy.model", "shapes", "env.norm_obs"))

    def _train_dynamics(self) -> None:
        def make(cfg: Any, core: AgentState) -> Fitter:
            policy, actions = core.policy, core.actions
            return Dynamics(
                cfg, core.observations, actions.continuous_dim, policy.device, policy.compile, actions.discrete_sizes
            )

        self._train_model("d", make)
        self.models["d"] = self._env = env = LeaEnv(self._config) if self._env is None else self._env
        env._prefix = self._cfg.prefix("d", self._name)
        env.load()

    def _train_q(self) -> None:
        def make(cfg: Any, core: AgentState) -> Fitter:
            return FittedQ(cfg, core.observations, core.actions, core.policy.device, core.policy.compile)

        def prepare(rows: Batch) -> Batch:
            logged = with_logged_actions(rows)
            if logged.known.float().mean() >= _IN_ORDER:
                return logged
            if not isinstance(buffer := self._train_data, ReplayBuffer):
                raise UsageError("Stage 'q' needs each step's next action: rows in order, or a ReplayBuffer with a2.")
            stated = buffer._oldest_first()
            next_action = self._student._parts.core.actions.from_env(stated["a2"])
            known = (stated["truncated"] == 0) | (stated["done"] != 0)
            columns = {"next_action": next_action, "known": known}
            return Batch(rows, **{name: torch.as_tensor(each).to(rows.obs.device) for name, each in columns.items()})

        self._train_model("q", make, prepare)

    def _train_vae_s(self) -> None:
        def make(cfg: Any, core: AgentState) -> Fitter:
            return StateVAE(cfg, core.observations, core.policy.device, core.policy.compile)

        self._train_model("vae_s", make)

    def _train_agent(self) -> None:
        agent, budget = self._agent, self._cfg.stage("agent").steps
        ours = isinstance(agent, OfflineAgent)
        settings = learning_settings(self._student) if ours else self._settings_of_own_code()
        imagines = ours and hasattr(agent.policy, "dynamics")
        for key in (("b", "d") if imagines else ("b",)) if ours else ("b", "d", "q", "vae_s"):
            if key in self._settings:  # a larger budget for all stages is no reason to start again
                settings[key] = {name: value for name, value in self._settings[key].items() if name != "steps"}
        if self._rules.functions and (imagines or (not ours and "d" in self.models)):
            with seeded_scope(self._student.policy, 0):
                settings["app_config"] = self._rules.answers(self._student.dataset)
        with self._files("agent", settings) as files:
            stage = OwnAgentStage(agent, files.prefix) if ours else AgentStage(agent)
            if not stage.step and (ours or files.path(".pth").is_file()):
                stage.restore(str(files.prefix), files.step)
            if stage.step >= budget and stage.step == files.step:
                log.info(f"The agent in {files.prefix} has had its {budget:,} steps.")
                return
            logged = stage.step - (ours and stage.step != files.step)
            with closing(summary_writer(files.path("_train_log"), logged)) as writer:
                duties = StageRunner(stage, files, self._cfg.train, budget, writer, self._tracker, self._evaluator)
                if isinstance(stage, OwnAgentStage):
                    self._hand_over(agent)
                    stage.run(duties)
                else:
                    duties.run()

    def _hand_over(self, agent: OfflineAgent) -> None:
        core = agent._current()
        if self._rules.functions and hasattr(core.policy, "dynamics"):
            agent._rules, agent._parts.origin.rules = functools.partial(self._rules.apply, core.actions), True
        if not agent.global_step and "b" in self.models:
            self.models["b"].warm_start(core)
        if not agent.global_step and "d" in self.models and hasattr(core.policy, "dynamics"):
            core.policy.dynamics.load_state_dict(self.models["d"]._model.state_dict())

    @functools.cached_property
    def _student(self) -> OfflineAgent:
        """An agent of ours with the Trainer's data, which gives the models their spaces and their device."""
        if isinstance(agent := self._agent, OfflineAgent):
            lessons, before = agent._lessons_from(self._train_data), agent._parts.origin.dataset or {}
            if differs := lessons.note["fingerprint"] != before.get("fingerprint"):
                log.warning(
                    "The agent learns from train_data, though its preset was chosen for the dataset that it was given."
                )
            if differs or not agent._lessons:
                agent._study(lessons)
            return agent
        with borrowed_for(torch.device("cpu"), False, self._cfg.train.seed):
            data = replace(load_dataset(self._train_data), env_id=None)
            return BCAgent(data, seed=self._cfg.train.seed, cfg={"policy": {"device": self._cfg.train.device}})

    def _train_model(
        self,
        key: str,
        make: Callable[[Any, AgentState], Fitter],
        prepare: Callable[[Batch], Batch] = Batch,
        like_agent: tuple[str, ...] = (),
    ) -> None:
        """With the agent's own methods, if it has them. ``like_agent`` names the agent's settings that shape it."""
        stage: Stage
        if key in HOOKS and hasattr(self._agent, HOOKS[key][0]):
            cfg, model = self._cfg.stage(key), None
            stage, settings = HookStage(key, self._agent), self._settings_of_own_code()
        else:
            student, seed = self._student, self._cfg.train.seed
            core = student._current()
            own = getattr(core.policy.cfg, "dynamics", None) if key == "d" else None
            cfg = own or self._cfg.stage(key)
            with seeded_scope(core.policy, seed):
                model = make(cfg, core)
            rows = as_tensors(student.dataset, core.observations, core.actions, core.policy.device)
            stage = ModelStage(key, model, prepare(rows), core, seed)
            settings = {name: value for name, value in learning_settings(student).items() if under(name, like_agent)}
            settings["act_scale"] = core.config.env.act_scale
        with self._files(key, settings | cfg.model_dump()) as files:
            writer, log_folder = self.check_ckpt(str(files.prefix))
            if writer is None:
                log.info(f"Stage {key!r} is already trained: loading {files.path('.pth')}.")
            else:
                if files.path("_partial.pth").is_file():
                    writer.close()
                    stage.restore(str(files.path("_partial")), files.step)
                    writer = summary_writer(Path(log_folder), stage.step)
                with closing(writer):
                    StageRunner(stage, files, self._cfg.train, cfg.steps, writer, self._tracker).run()
            stage.restore(str(files.prefix), cfg.steps)
        if model is not None:
            self.models[key] = model

    def _settings_of_own_code(self) -> Tree:
        shared = self._cfg.train.model_dump(include={"batch_size", "discount", "update_rate"})
        return {**shared, "hyper_params": self._cfg.model.chosen.hyper_params}

    @contextmanager
    def _files(self, key: str, settings: Tree) -> Iterator[StageFiles]:
        prefix, agent = self._cfg.prefix(key, self._name), self._agent
        data = fingerprint(self._student.dataset if isinstance(agent, OfflineAgent) else load_dataset(self._train_data))
        self._settings[key] = settings = {"data": data, **settings}
        with locked(Path(f"{prefix}.lock"), f"Another Trainer is at work on {prefix}. Wait until it ends."):
            files = StageFiles(prefix, settings | ({"agent": type(agent).__name__} if key == "agent" else {}))
            if files.change and key == "agent" and agent.global_step:
                raise UsageError(
                    f"{files.change!r} has changed since {prefix} was trained, but this agent has already learned. "
                    "Pass a new agent, or choose another train.agent_ckpt_name."
                )
            files.begin()
            yield files
