"""The types of a definition's fields."""

import math
from collections.abc import Callable
from typing import Annotated, Any, Literal

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainValidator,
    TypeAdapter,
    ValidationError,
    WithJsonSchema,
)
from torch import nn

from ding_like.config.numbers import Count, Number
from ding_like.utils.errors import UsageError

_FINITE: TypeAdapter[float] = TypeAdapter(Number, config=ConfigDict(allow_inf_nan=False))


def _number(value: Any) -> float:
    """``value`` as a finite float, also from text, or else NaN, which fails every comparison."""
    try:
        return _FINITE.validate_python(value)
    except ValidationError:
        return math.nan


def _number_after(prefix: str, value: Any) -> float:
    return _number(value[len(prefix) :]) if isinstance(value, str) and value.startswith(prefix) else math.nan


def _number_or_keyword(is_valid: Callable[[Any], bool], allowed: str, keyword_pattern: str) -> Any:
    """The type of a field that is a number or a keyword. Numeric text becomes a number."""

    def check(value: Any) -> Any:
        if not is_valid(value):
            raise UsageError(f"give {allowed}")
        return value if math.isnan(number := _number(value)) else number

    schema = {"anyOf": [{"type": "number"}, {"type": "string", "pattern": f"^({keyword_pattern}|[-+.0-9eE]+)$"}]}
    return Annotated[Any, PlainValidator(check), WithJsonSchema(schema)]


LearningRate: Any = _number_or_keyword(
    lambda value: callable(value) or _number(value) > 0 or _number_after("lin_", value) > 0,
    "a number above 0, 'lin_<number>', or a function of the progress that remains",
    "lin_.+",
)
EntropyWeight: Any = _number_or_keyword(
    lambda value: value == "auto" or _number(value) >= 0 or _number_after("auto_", value) > 0,
    "'auto', 'auto_<number above 0>', or a number that is 0 or more",
    "auto(_.+)?",
)
TargetEntropy: Any = _number_or_keyword(
    lambda value: value == "auto" or _number(value) < math.inf, "'auto' or a number", "auto"
)


def _steps(value: Any) -> Any:
    if not isinstance(value, list | tuple):
        return value
    if len(value) != 2 or value[1] != "step":
        raise UsageError("give a number of steps, or [number, 'step']")
    return value[0]


Steps = Annotated[Count, BeforeValidator(_steps)]

# The activations that a file can name: those whose constructors need no argument.
ACTIVATIONS: dict[str, type[nn.Module]] = {
    activation.__name__: activation
    for activation in (
        *(nn.ReLU, nn.Tanh, nn.ELU, nn.GELU, nn.SiLU, nn.LeakyReLU, nn.SELU, nn.CELU, nn.Mish, nn.ReLU6),
        *(nn.Sigmoid, nn.Softplus, nn.Softsign, nn.Hardtanh, nn.Hardswish, nn.PReLU, nn.Identity),
    )
}


def _activation(value: Any) -> type[nn.Module]:
    if isinstance(value, type) and issubclass(value, nn.Module):
        return value
    name = value.removeprefix("torch.").removeprefix("nn.").replace("_", "").lower() if isinstance(value, str) else ""
    for known, activation in ACTIVATIONS.items():
        if known.lower() == name:
            return activation
    raise UsageError(f"give a class of torch module, or one of {', '.join(ACTIVATIONS)}")


Activation = Annotated[Any, PlainValidator(_activation), WithJsonSchema({"type": "string", "examples": [*ACTIVATIONS]})]
Widths = Annotated[list[Annotated[Count, Field(le=2**16)]], Field(max_length=100)]


class Strict(BaseModel):
    """A pydantic model that rejects unknown fields, NaN and infinity."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True)


class ActorAndValue(Strict):
    """``net_arch`` with separate layer widths for the actor (``pi``) and the value function (``vf``)."""

    pi: Widths
    vf: Widths


class ActorAndQ(Strict):
    """``net_arch`` with separate layer widths for the actor (``pi``) and the Q-functions (``qf``)."""

    pi: Widths
    qf: Widths


class NetworkKwargs(Strict):
    """The ``policy_kwargs`` that all algorithms share."""

    net_arch: Any = None
    activation_fn: Activation = None
    ortho_init: bool | None = None

    def style(self) -> tuple[type[nn.Module], bool]:
        """The activation, and whether the first weights are orthogonal."""
        return self.activation_fn or nn.ReLU, bool(self.ortho_init)

    def widths(self, default: list[int]) -> list[list[int]]:
        """Of the hidden layers of the actor, and of the critics."""
        net_arch = default if self.net_arch is None else self.net_arch
        return [net_arch, net_arch] if isinstance(net_arch, list) else list(dict(net_arch).values())


class DQNKwargs(NetworkKwargs):
    """The ``policy_kwargs`` of DQN."""

    net_arch: Widths | None = None


class OnPolicyKwargs(NetworkKwargs):
    """The ``policy_kwargs`` of PPO and A2C."""

    net_arch: Widths | ActorAndValue | None = None
    log_std_init: Number | None = None

    def style(self) -> tuple[type[nn.Module], bool]:
        return self.activation_fn or nn.Tanh, self.ortho_init is not False


class DDPGKwargs(NetworkKwargs):
    """The ``policy_kwargs`` of DDPG."""

    net_arch: Widths | ActorAndQ | None = None
    n_critics: Annotated[Count, Field(le=100)] | None = None


class SACKwargs(DDPGKwargs):
    """The ``policy_kwargs`` of SAC."""

    log_std_init: Number | None = None


PolicyName = Literal["MlpPolicy", "CnnPolicy", "MultiInputPolicy"]
