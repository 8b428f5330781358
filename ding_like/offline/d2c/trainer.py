"""Trains the models that an offline algorithm needs, one after another."""

import functools
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from ding_like.checkpoint.migrations import ON_ALL_STEPS
from ding_like.config.trainer import STAGES
from ding_like.config.tree import Tree, storable, under
from ding_like.data.batch import Batch
from ding_like.data.datasets.columns import require_rewards
from ding_like.data.datasets.dataset import fingerprint
from ding_like.data.datasets.loading import fixed_source, load_dataset, source_paths
from ding_like.data.datasets.tensors import as_tensors
from ding_like.loggers.base import Logger, SafeLogger
from ding_like.loggers.tensorboard import summary_writer
from ding_like.loggers.wandb import WandbLogger, wandb_wanted
from ding_like.offline.agent import OfflineAgent
from ding_like.offline.agents import BCAgent
from ding_like.offline.d2c.base_trainer import BaseTrainer
from ding_like.offline.d2c.buffer import ReplayBuffer
from ding_like.offline.d2c.lea_env import AppRules, LeaEnv
from ding_like.offline.d2c.own_agent import OwnAgentStage, configure, learning_settings
from ding_like.offline.d2c.stage_files import StageFiles
from ding_like.offline.d2c.stage_runner import StageCallback, run_stage
from ding_like.offline.d2c.stages import HOOKS, AgentStage, HookStage, ModelStage, Stage
from ding_like.offline.models.behaviour import BehaviourModel
from ding_like.offline.models.dynamics import Dynamics
from ding_like.offline.models.fitted_q import FittedQ, with_logged_actions
from ding_like.offline.models.fitter import Fitter
from ding_like.offline.models.vae import StateVAE
from ding_like.policy.state import AgentState
from ding_like.utils.arrays import like
from ding_like.utils.errors import DamagedFile, UsageError, UsageTypeError
from ding_like.utils.files import PathLike, fixed_path, locked
from ding_like.utils.log import log
from ding_like.utils.seeding import seeded_process_state, seeded_scope


class Trainer(BaseTrainer):
    """D2C's Trainer, which runs the stages of a schedule: the models that an agent needs, and then the agent.

    ``evaluator`` is a ``BaseEval``. ``models`` holds the finished stages' models, by their keys in the schedule.
    """

    def __init__(
        self, agent: Any, train_data: Any, config: Any, env: LeaEnv | None = None, evaluator: Any = None
    ) -> None:
        if not isinstance(agent, OfflineAgent) and not hasattr(agent, "train_step"):
            raise UsageTypeError(f"agent must be an offline agent or a BaseAgent, not {type(agent).__name__}.")
        super().__init__(agent, env, train_data, config)
        self._train_data = fixed_source(train_data)
        self._evaluator = evaluator
        self._rules = AppRules(config)
        self._name = type(agent).__name__.removesuffix("Agent").lower() or "agent"
        self._wandb: Logger | None = None
        self._settings: dict[str, Tree] = {}  # of the stages that have begun
        self.models: dict[str, Any] = getattr(agent, "models", {})
        if isinstance(agent, OfflineAgent):
            configure(agent, self._cfg)

    @staticmethod
    def check_ckpt(_model_ckpt_dir: PathLike) -> tuple[Any, str]:
        """A TensorBoard writer, or None if the model with this prefix is trained; and the folder of its log."""
        log_folder = f"{_model_ckpt_dir}_train_log"
        writer = None if Path(f"{_model_ckpt_dir}.pth").exists() else summary_writer(Path(log_folder))
        return writer, log_folder

    def train(self) -> None:
        """Run the stages of the schedule. A finished one is loaded, and one that broke off goes on."""
        vars(self).pop("_data_agent", None)  # a ReplayBuffer may have changed since
        train = self._cfg.train
        options = train.wandb.model_dump(exclude_none=True)
        use_wandb = options["mode"] != "disabled" if "mode" in options else wandb_wanted(bool(options) or None)
        # A user's agent draws from the global generators, and keeps torch's threads.
        with seeded_process_state(torch.device(train.device or "cpu"), True, train.seed), ExitStack() as stack:
            if use_wandb:
                folder = fixed_path(train.model_dir, self._start)
                cfg = storable(self._cfg.model_dump())
                logger = SafeLogger("wandb", lambda: WandbLogger(folder, cfg, None, "train_iter", **options))
                self._wandb = stack.enter_context(closing(logger))
                stack.callback(setattr, self, "_wandb", None)
            for key in self._cfg.model.chosen.train_schedule:
                getattr(self, f"_train_{STAGES[key]}")()

    def _train_behavior(self) -> None:
        self._train_model("b", agent_keys=("policy.model", "shapes", "env.norm_obs"))

    def _train_dynamics(self) -> None:
        self._train_model("d")
        if self._env is None:
            self._env = LeaEnv(self._config)
        self.models["d"] = self._env
        self._env.prefix = self._cfg.prefix("d", self._name, self._start)
        self._env.load()

    def _train_q(self) -> None:
        self._train_model("q")

    def _train_vae_s(self) -> None:
        self._train_model("vae_s")

    def _new_model(self, key: str, cfg: Any, state: AgentState) -> Fitter:
        observations, actions = state.observations, state.actions
        device, compile = state.policy.device, state.policy.compile
        if key == "d":
            return Dynamics(cfg, observations, actions.continuous_dim, device, compile, actions.discrete_sizes)
        if key == "q":
            return FittedQ(cfg, observations, actions, device, compile)
        if key == "vae_s":
            return StateVAE(cfg, observations, device, compile)
        self._data_agent.bound_dataset().fit_normalisers(state)
        return BehaviourModel(cfg, state)

    def _with_next_actions(self, rows: Batch) -> Batch:
        if logged := with_logged_actions(rows):
            return logged
        if not isinstance(self._train_data, ReplayBuffer):
            raise UsageError("Stage 'q' needs each step's next action: rows in order, or a ReplayBuffer with a2.")
        buffer_rows = self._train_data.in_order()
        next_action = self._data_agent.components.state.actions.from_env(buffer_rows["a2"])
        known = (buffer_rows["truncated"] == 0) | (buffer_rows["done"] != 0)
        return Batch(rows, next_action=like(rows.obs, next_action), known=like(rows.obs, known))

    def _train_agent(self) -> None:
        agent = self._agent
        is_built_in = isinstance(agent, OfflineAgent)
        budget = self._cfg.stage("agent").steps
        with self._stage_files("agent", self._agent_settings()) as files:
            stage = OwnAgentStage(agent, files.prefix) if is_built_in else AgentStage(agent)
            if not stage.step and (is_built_in or files.path(".pth").is_file()):
                stage.restore(str(files.prefix), files.step)
                files.restore_random_state(self._cfg.train.seed)
            if stage.step >= budget and stage.step == files.step:
                log.info(f"The agent in {files.prefix} has had its {budget:,} steps.")
                return
            # A snapshot that is ahead of the stage's files has its step's tasks run again, summaries included.
            repeats_tasks = is_built_in and stage.step != files.step
            last_logged_step = stage.step - 1 if repeats_tasks else stage.step
            with closing(summary_writer(files.path("_train_log"), last_logged_step)) as writer:
                tasks = StageCallback(stage, files, self._cfg.train, budget, writer, self._wandb, self._evaluator)
                if isinstance(stage, OwnAgentStage):
                    self._pass_models_to(agent)
                    stage.run(tasks, self._cfg.train.summary_freq)
                else:
                    run_stage(tasks)

    def _agent_settings(self) -> Tree:
        """All that decides what the agent learns: its own settings, and those of the models that it uses."""
        if isinstance(self._agent, OfflineAgent):
            settings = learning_settings(self._data_agent)
            uses_dynamics = hasattr(self._agent.policy, "dynamics")
            stages = ["b", "d"] if uses_dynamics else ["b"]
        else:
            settings = self._user_agent_settings()
            uses_dynamics = "d" in self.models
            stages = ["b", "d", "q", "vae_s"]
        for key in stages:
            if key in self._settings:  # a larger budget for all stages is no reason to start again
                settings[key] = {name: value for name, value in self._settings[key].items() if name != "steps"}
        if self._rules.functions and uses_dynamics:
            with seeded_scope(self._data_agent.policy, 0):
                data = self._data_agent.dataset
                settings["app_config"] = self._rules.fingerprint(data, 256)  # which every release has recorded
                settings[ON_ALL_STEPS] = self._rules.fingerprint(data, len(data))  # a new penalty may concern a few
        return settings

    def _pass_models_to(self, agent: OfflineAgent) -> None:
        state = agent.current_state()
        if self._rules.functions and hasattr(state.policy, "dynamics"):
            agent.use_step_rules(functools.partial(self._rules.apply, state.actions))
        if not agent.global_step and "b" in self.models:
            self.models["b"].warm_start(state)
        if not agent.global_step and "d" in self.models and hasattr(state.policy, "dynamics"):
            state.policy.dynamics.load_state_dict(self.models["d"].dynamics.state_dict())

    @functools.cached_property
    def _data_agent(self) -> OfflineAgent:
        """A built-in agent that holds the Trainer's data, and gives the models their spaces and their device."""
        agent = self._agent
        if isinstance(agent, OfflineAgent):
            data = agent.bind(self._train_data)
            differs = data.dataset_ref["fingerprint"] != (agent.components.meta.dataset or {}).get("fingerprint")
            if differs:
                log.warning(
                    "The agent learns from train_data, though its preset was chosen for the dataset that it was given."
                )
            if differs or not agent.has_read_dataset:
                agent.use_dataset(data)
            return agent
        train = self._cfg.train
        with seeded_process_state(torch.device("cpu"), False, train.seed):
            dataset = replace(load_dataset(self._train_data), env_id=None)
            return BCAgent(dataset, seed=train.seed, cfg={"policy": {"device": train.device}})

    def _train_model(self, key: str, agent_keys: tuple[str, ...] = ()) -> None:
        """Train or load the model of stage ``key``, with the agent's own methods if it has them.

        ``agent_keys`` names the agent's settings that the model depends on.
        """
        stage: Stage
        if self._has_hooks(key):
            cfg = self._cfg.stage(key)
            model = None
            stage = HookStage(key, self._agent)
            settings = self._user_agent_settings()
        else:
            data_agent = self._data_agent
            seed = self._cfg.train.seed
            state = data_agent.current_state()
            agent_dynamics_cfg = getattr(state.policy.cfg, "dynamics", None) if key == "d" else None
            cfg = agent_dynamics_cfg or self._cfg.stage(key)
            with seeded_scope(state.policy, seed):
                model = self._new_model(key, cfg, state)
            rows = as_tensors(data_agent.dataset, state.observations, state.actions, state.policy.device)
            stage = ModelStage(key, model, self._with_next_actions(rows) if key == "q" else rows, state, seed)
            settings = {name: value for name, value in learning_settings(data_agent).items() if under(name, agent_keys)}
            settings["act_scale"] = state.config.env.act_scale
        with self._stage_files(key, settings | cfg.model_dump()) as files:
            writer, log_folder = self.check_ckpt(str(files.prefix))
            if writer is None:
                log.info(f"Stage {key!r} is already trained: loading {files.path('.pth')}.")
            else:
                if files.path("_partial.pth").is_file():
                    writer.close()
                    self._restore_partial(stage, files)
                    writer = summary_writer(Path(log_folder), stage.step)
                with closing(writer):
                    run_stage(StageCallback(stage, files, self._cfg.train, cfg.steps, writer, self._wandb))
            try:
                stage.restore(str(files.prefix), cfg.steps)
            except DamagedFile as error:
                raise DamagedFile(f"{error} Move it away to train that stage anew.") from error
            files.restore_random_state(self._cfg.train.seed)
        if model is not None:
            self.models[key] = model

    def _has_hooks(self, key: str) -> bool:
        return key in HOOKS and hasattr(self._agent, HOOKS[key][0])

    def _restore_partial(self, stage: Stage, files: StageFiles) -> None:
        try:
            stage.restore(str(files.path("_partial")), files.step)
        except DamagedFile as error:
            files.discard_partial(error)
        else:
            files.restore_random_state(self._cfg.train.seed)

    def _user_agent_settings(self) -> Tree:
        shared = self._cfg.train.model_dump(include={"batch_size", "discount", "update_rate"})
        return {**shared, "hyper_params": self._cfg.model.chosen.hyper_params}

    @contextmanager
    def _stage_files(self, key: str, settings: Tree) -> Iterator[StageFiles]:
        """Lock a stage's files, and set aside any that were trained with other data or settings."""
        agent = self._agent
        prefix = self._cfg.prefix(key, self._name, self._start)
        dataset = self._data_agent.dataset if isinstance(agent, OfflineAgent) else load_dataset(self._train_data)
        require_rewards(dataset, "The Trainer")
        self._settings[key] = settings = {"data": fingerprint(dataset), **settings}
        with locked(Path(f"{prefix}.lock"), f"Another Trainer is at work on {prefix}. Wait until it ends."):
            files = StageFiles(prefix, settings | ({"agent": type(agent).__name__} if key == "agent" else {}))
            is_users = not isinstance(agent, OfflineAgent) if key == "agent" else self._has_hooks(key)
            files.check_recorded(may_be_users=is_users)
            if files.change and key == "agent" and agent.global_step:
                raise UsageError(
                    f"{files.change!r} has changed since {prefix} was trained, but this agent has already learned. "
                    "Pass a new agent, or choose another train.agent_ckpt_name."
                )
            files.begin(source_paths(self._train_data))
            yield files
