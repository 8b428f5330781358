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
    """NaN, which fails every comparison, for what is none."""
    try:
        return number if math.isfinite(number := float(_no_bool(value))) else math.nan
    except (TypeError, ValueError, OverflowError):
        return math.nan


def _checked(fits: Callable[[Any], bool], allowed: str, words: str) -> Any:
    """A number or a word. A number that is written as text becomes a number."""

    def check(value: Any) -> Any:
        if not fits(value):
            raise UsageError(f"give {allowed}")
        return value if math.isnan(number := _as_number(value)) else number

    schema = {"anyOf": [{"type": "number"}, {"type": "string", "pattern": f"^({words}|[-+.0-9eE]+)$"}]}
    return PlainValidator(check), WithJsonSchema(schema)


def _after(prefix: str, value: Any) -> float:
    return _as_number(value[len(prefix) :]) if isinstance(value, str) and value.startswith(prefix) else math.nan


LearningRate = Annotated[
    Any,
    *_checked(
        lambda value: callable(value) or _as_number(value) > 0 or _after("lin_", value) > 0,
        "a number above 0, 'lin_<number>', or a function of the progress that remains",
        "lin_.+",
    ),
]
EntropyWeight = Annotated[
    Any,
    *_checked(
        lambda value: value == "auto" or _as_number(value) >= 0 or _after("auto_", value) > 0,
        "'auto', 'auto_<number above 0>', or a number that is 0 or more",
        "auto(_.+)?",
    ),
]
TargetEntropy = Annotated[
    Any, *_checked(lambda value: value == "auto" or _as_number(value) < math.inf, "'auto' or a number", "auto")
]


def _steps(value: Any) -> Any:
    if not isinstance(value, list | tuple):
        return value
    if len(value) != 2 or value[1] != "step":
        raise UsageError("give a number of steps, or [number, 'step']")
    return value[0]


Steps = Annotated[Count, BeforeValidator(_steps)]

# Those that need no argument.
ACTIVATIONS: dict[str, type[nn.Module]] = {
    kind.__name__: kind
    for kind in (
        *(nn.ReLU, nn.Tanh, nn.ELU, nn.GELU, nn.SiLU, nn.LeakyReLU, nn.SELU, nn.CELU, nn.Mish, nn.ReLU6),
        *(nn.Sigmoid, nn.Softplus, nn.Softsign, nn.Hardtanh, nn.Hardswish, nn.PReLU, nn.Identity),
    )
}


def _activation(value: Any) -> type[nn.Module]:
    if isinstance(value, type) and issubclass(value, nn.Module):
        return value
    name = value.removeprefix("torch.").removeprefix("nn.").replace("_", "").lower() if isinstance(value, str) else ""
    if kind := next((kind for known, kind in ACTIVATIONS.items() if known.lower() == name), None):
        return kind
    raise UsageError(f"give a class of torch module, or one of {', '.join(ACTIVATIONS)}")


Activation = Annotated[Any, PlainValidator(_activation), WithJsonSchema({"type": "string", "examples": [*ACTIVATIONS]})]
Widths = Annotated[list[Annotated[Count, Field(le=2**16)]], Field(max_length=100)]


class Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True)


class ActorAndValue(Strict):
    pi: Widths
    vf: Widths


class ActorAndQ(Strict):
    pi: Widths
    qf: Widths


class NetworkKwargs(Strict):
    """``policy_kwargs`` of DQN, and what the others share."""

    net_arch: Any = None
    activation_fn: Activation = None
    ortho_init: bool | None = None


class DQNKwargs(NetworkKwargs):
    net_arch: Widths | None = None


class OnPolicyKwargs(NetworkKwargs):
    net_arch: Widths | ActorAndValue | None = None
    log_std_init: Number | None = None


class DDPGKwargs(NetworkKwargs):
    net_arch: Widths | ActorAndQ | None = None
    n_critics: Annotated[Count, Field(le=100)] | None = None


class SACKwargs(DDPGKwargs):
    log_std_init: Number | None = None


PolicyName = Literal["MlpPolicy", "CnnPolicy", "MultiInputPolicy"]
