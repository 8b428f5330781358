"""The schema of the Trainer's ``model_config``, in D2C's layout."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import ConfigDict, Field, model_validator

from ding_like.config.common import DeviceName
from ding_like.config.numbers import Count, Fraction, Natural, Rate, Repeats, Share
from ding_like.config.offline import DynamicsConfig, FitConfig, FittedQConfig, VAEConfig
from ding_like.config.section import Section, section
from ding_like.config.tree import Tree
from ding_like.utils.errors import UsageError
from ding_like.utils.files import fixed_path

# Each stage's key in a schedule, and the name of its section in `train`.
STAGES = {"b": "behavior", "d": "dynamics", "q": "q", "vae_s": "vae_s", "agent": "agent"}

Name = Annotated[str, Field(pattern=r"^[^/\\]*[^/\\.][^/\\]*$")]  # one part of a path
Place = Annotated[str, Field(min_length=1)]


class Algorithm(Section):
    """``model.<name>``: one algorithm's schedule of stages, and its hyperparameters."""

    train_schedule: Annotated[list[Literal["b", "d", "q", "vae_s", "agent"]], Field(min_length=1)] = ["agent"]
    hyper_params: dict[str, Any] = {}


class Model(Section):
    """``model``: a section for each algorithm, under any name, and ``model_name``, which picks one of them."""

    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, Algorithm]

    model_name: Name | None = None

    @model_validator(mode="after")
    def _picks_one(self) -> Self:
        names = list(self.__pydantic_extra__)
        if names and self.model_name not in names:
            raise UsageError(f"model_name is {self.model_name!r}, but must be one of the sections: {', '.join(names)}")
        return self

    @property
    def chosen(self) -> Algorithm:
        return self.__pydantic_extra__.get(self.model_name or "") or Algorithm()


class Wandb(Section):
    """``train.wandb``: logging to Weights & Biases."""

    entity: str | None = None
    project: str | None = None
    name: str | None = None
    mode: Literal["online", "offline", "disabled"] | None = None


class AgentStage(Section):
    """``train.agent``: the gradient steps of the agent stage."""

    steps: Count = 10_000


class Train(Section):
    """``train``: the stages' steps, intervals, settings and file locations."""

    total_train_steps: Count = 10_000
    summary_freq: Count = 100
    print_freq: Count = 1000
    save_freq: Count = 10_000
    eval_freq: Count = 10_000
    seed: Natural = 1
    model_dir: Place = "models"
    wandb: Wandb = section(Wandb)

    # Shared by all stages. None leaves each model its own default.
    batch_size: Count | None = None
    discount: Fraction | None = None
    update_rate: Rate | None = None
    test_data_ratio: Share | None = None
    device: DeviceName | None = None

    behavior: FitConfig = section(FitConfig)
    dynamics: DynamicsConfig = section(DynamicsConfig)
    q: FittedQConfig = section(FittedQConfig)
    vae_s: VAEConfig = section(VAEConfig)
    agent: AgentStage = section(AgentStage)

    behavior_ckpt_name: Name = "b"
    dynamics_ckpt_name: Name = "d"
    q_ckpt_name: Name = "q"
    vae_s_ckpt_name: Name = "vae_s"
    agent_ckpt_name: Name = "agent"
    behavior_ckpt_dir: Place | None = None
    dynamics_ckpt_dir: Place | None = None
    q_ckpt_dir: Place | None = None
    vae_s_ckpt_dir: Place | None = None
    agent_ckpt_dir: Place | None = None


class Learned(Section):
    """``env.learned``: the learned env, which is a dynamics model."""

    dynamic_module_type: Literal["prob", "mlp"] = "prob"
    with_reward: bool | None = None  # whether rewards come from the model; by default, unless there is a reward_fn


class Env(Section):
    """``env``: the settings of the learned env."""

    learned: Learned = section(Learned)


class Eval(Section):
    """``eval``: the evaluation of a built-in agent during its training."""

    n_eval_episodes: Repeats | None = None


class TrainerConfig(Section):
    """The Trainer's whole ``model_config``."""

    model: Model = section(Model)
    train: Train = section(Train)
    env: Env = section(Env)
    eval: Eval = section(Eval)

    def stage(self, key: str, base: Tree | None = None) -> Any:
        """A stage's settings: its own section overrides the keys that all stages share, which override ``base``."""
        train = self.train
        stage_cfg = getattr(train, STAGES[key])
        shared = {"steps": train.total_train_steps, "holdout": train.test_data_ratio}
        shared |= {name: getattr(train, name) for name in ("batch_size", "discount", "update_rate")}
        shared["probabilistic"] = None if self.env.learned.dynamic_module_type == "prob" else False
        shared = {name: value for name, value in shared.items() if value is not None and name in dict(stage_cfg)}
        return stage_cfg.parse((base or {}) | shared | stage_cfg.model_dump(exclude_unset=True))

    def prefix(self, key: str, model_name: str, start: Path) -> Path:
        """The absolute path prefix of a stage's files. A relative path in the config counts from ``start``."""
        train = self.train
        name = getattr(train, f"{STAGES[key]}_ckpt_name")
        if ckpt_dir := getattr(train, f"{STAGES[key]}_ckpt_dir"):
            return fixed_path(ckpt_dir, start)
        parts = {
            "b": ("behavior", name),
            "d": ("dynamics", self.env.learned.dynamic_module_type, name),
            "q": ("Q", name),
            "vae_s": ("vae_s", name),
            "agent": ("agent", name, f"seed{train.seed}", "agent"),
        }
        return fixed_path(train.model_dir, start).joinpath(self.model.model_name or model_name, *parts[key])
