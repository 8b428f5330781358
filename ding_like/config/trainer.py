"""The schema of the Trainer's ``model_config``, in D2C's layout."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import ConfigDict, Field, model_validator

from ding_like.config.common import DeviceName
from ding_like.config.offline import DynamicsConfig, FitConfig, FittedQConfig, Share, VAEConfig
from ding_like.config.section import Count, Fraction, Natural, Section, section
from ding_like.config.tree import Tree
from ding_like.utils.errors import UsageError
from ding_like.utils.files import user_path

STAGES = {"b": "behavior", "d": "dynamics", "q": "q", "vae_s": "vae_s", "agent": "agent"}  # with their names in `train`

Name = Annotated[str, Field(pattern=r"^[^/\\]*[^/\\.][^/\\]*$")]  # one part of a path
Place = Annotated[str, Field(min_length=1)]


class Algorithm(Section):
    train_schedule: Annotated[list[Literal["b", "d", "q", "vae_s", "agent"]], Field(min_length=1)] = ["agent"]
    hyper_params: dict[str, Any] = {}


class Model(Section):
    """Its other keys are names, of which ``model_name`` picks one."""

    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, Algorithm]

    model_name: Name | None = None

    @model_validator(mode="after")
    def _picks_one(self) -> Self:
        if (names := list(self.__pydantic_extra__)) and self.model_name not in names:
            raise UsageError(f"model_name is {self.model_name!r}, but must be one of the sections: {', '.join(names)}")
        return self

    @property
    def chosen(self) -> Algorithm:
        return self.__pydantic_extra__.get(self.model_name or "") or Algorithm()


class Wandb(Section):
    entity: str | None = None
    project: str | None = None
    name: str | None = None
    mode: Literal["online", "offline", "disabled"] | None = None


class AgentStage(Section):
    steps: Count = 10_000


class Train(Section):
    total_train_steps: Count = 10_000
    summary_freq: Count = 100
    print_freq: Count = 1000
    save_freq: Count = 10_000
    eval_freq: Count = 10_000
    seed: Natural = 1
    model_dir: Place = "models"
    wandb: Wandb = section(Wandb)

    # Where these are None, each model has its own.
    batch_size: Count | None = None
    discount: Fraction | None = None
    update_rate: Annotated[float, Field(gt=0, le=1)] | None = None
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
    dynamic_module_type: Literal["prob", "mlp"] = "prob"
    with_reward: bool | None = None  # whether rewards come from the model; by default, unless there is a reward_fn


class Env(Section):
    learned: Learned = section(Learned)


class Eval(Section):
    n_eval_episodes: Count | None = None


class TrainerConfig(Section):
    model: Model = section(Model)
    train: Train = section(Train)
    env: Env = section(Env)
    eval: Eval = section(Eval)

    def stage(self, key: str, base: Tree | None = None) -> Any:
        """A stage's settings: its own section, over the keys that all stages share, over ``base``."""
        train, own = self.train, getattr(self.train, STAGES[key])
        shared = {"steps": train.total_train_steps, "holdout": train.test_data_ratio}
        shared |= {name: getattr(train, name) for name in ("batch_size", "discount", "update_rate")}
        shared["probabilistic"] = None if self.env.learned.dynamic_module_type == "prob" else False
        shared = {name: value for name, value in shared.items() if value is not None and name in dict(own)}
        return own.parse((base or {}) | shared | own.model_dump(exclude_unset=True))

    def prefix(self, key: str, model_name: str) -> Path:
        """What the paths of a stage's files start with."""
        train, name = self.train, getattr(self.train, f"{STAGES[key]}_ckpt_name")
        if stated := getattr(train, f"{STAGES[key]}_ckpt_dir"):
            return user_path(stated)
        parts = {
            "b": ("behavior", name),
            "d": ("dynamics", self.env.learned.dynamic_module_type, name),
            "q": ("Q", name),
            "vae_s": ("vae_s", name),
            "agent": ("agent", name, f"seed{train.seed}", "agent"),
        }
        return user_path(train.model_dir).joinpath(self.model.model_name or model_name, *parts[key])
