"""The types of a definition's fields."""

import math
from collections.abc import Callable
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, PlainValidator, WithJsonSchema
from torch import nn

from ding_like.config.section import CountOrMinusOne
from ding_like.utils.errors import UsageError


def _no_bool(value: Any) -> Any:
    if isinstance(value, bool):
        raise UsageError("give a number")
    return value


_NUMBER = BeforeValidator(_no_bool)
Count = Annotated[int, Field(gt=0), _NUMBER]
Natural = Annotated[int, Field(ge=0), _NUMBER]
Period = Annotated[CountOrMinusOne, _NUMBER]
Number = Annotated[float, _NUMBER]
Positive = Annotated[float, Field(gt=0), _NUMBER]
NonNegative = Annotated[float, Field(ge=0), _NUMBER]
Fraction = Annotated[float, Field(ge=0, le=1), _NUMBER]
Rate = Annotated[float, Field(gt=0, le=1), _NUMBER]


def _as_number(value: Any) -> float:
    """``value`` as a finite float, or else NaN, which fails every comparison."""
    try:
        number = float(_no_bool(value))
    except (TypeError, ValueError, OverflowError):
        return math.nan
    return number if math.isfinite(number) else math.nan


def _number_or_keyword(is_valid: Callable[[Any], bool], allowed: str, keyword_pattern: str) -> Any:
    """The validator and JSON Schema of a field that is a number or a keyword. Numeric text becomes a number."""

    def check(value: Any) -> Any:
        if not is_valid(value):
            raise UsageError(f"give {allowed}")
        number = _as_number(value)
        return value if math.isnan(number) else number

    schema = {"anyOf": [{"type": "number"}, {"type": "string", "pattern": f"^({keyword_pattern}|[-+.0-9eE]+)$"}]}
    return PlainValidator(check), WithJsonSchema(schema)


def _number_after(prefix: str, value: Any) -> float:
    return _as_number(value[len(prefix) :]) if isinstance(value, str) and value.startswith(prefix) else math.nan


LearningRate = Annotated[
    Any,
    *_number_or_keyword(
        lambda value: callable(value) or _as_number(value) > 0 or _number_after("lin_", value) > 0,
        "a number above 0, 'lin_<number>', or a function of the progress that remains",
        "lin_.+",
    ),
]
EntropyWeight = Annotated[
    Any,
    *_number_or_keyword(
        lambda value: value == "auto" or _as_number(value) >= 0 or _number_after("auto_", value) > 0,
        "'auto', 'auto_<number above 0>', or a number that is 0 or more",
        "auto(_.+)?",
    ),
]
TargetEntropy = Annotated[
    Any,
    *_number_or_keyword(lambda value: value == "auto" or _as_number(value) < math.inf, "'auto' or a number", "auto"),
]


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


class DQNKwargs(NetworkKwargs):
    """The ``policy_kwargs`` of DQN."""

    net_arch: Widths | None = None


class OnPolicyKwargs(NetworkKwargs):
    """The ``policy_kwargs`` of PPO and A2C."""

    net_arch: Widths | ActorAndValue | None = None
    log_std_init: Number | None = None


class DDPGKwargs(NetworkKwargs):
    """The ``policy_kwargs`` of DDPG."""

    net_arch: Widths | ActorAndQ | None = None
    n_critics: Annotated[Count, Field(le=100)] | None = None


class SACKwargs(DDPGKwargs):
    """The ``policy_kwargs`` of SAC."""

    log_std_init: Number | None = None


PolicyName = Literal["MlpPolicy", "CnnPolicy", "MultiInputPolicy"]
