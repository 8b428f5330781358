"""The types of numbers in cfgs and definitions. None takes True or False, which is a slip where a number belongs."""

from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field

from ding_like.utils.errors import UsageError
from ding_like.utils.limits import MOST_ENVS, MOST_LAYERS, MOST_REPEATS, MOST_STEPS_IN_A_ROW


def _no_bool(value: Any) -> Any:
    if isinstance(value, bool):
        raise UsageError("give a number")
    return value


def _not_zero(value: int) -> int:
    if not value:
        raise UsageError("give -1, or a whole number above 0")
    return value


# It follows the bounds, or they would be missing from the JSON Schema.
_NUMBER = BeforeValidator(_no_bool)

Count = Annotated[int, Field(gt=0), _NUMBER]
Natural = Annotated[int, Field(ge=0), _NUMBER]
EnvCount = Annotated[int, Field(gt=0, le=MOST_ENVS), _NUMBER]
StepCount = Annotated[int, Field(gt=0, le=MOST_STEPS_IN_A_ROW), _NUMBER]
LayerCount = Annotated[int, Field(ge=0, le=MOST_LAYERS), _NUMBER]
Repeats = Annotated[int, Field(gt=0, le=MOST_REPEATS), _NUMBER]
Period = Annotated[int, Field(ge=-1), AfterValidator(_not_zero), _NUMBER]  # -1 has a meaning of its own
Number = Annotated[float, _NUMBER]
Positive = Annotated[float, Field(gt=0), _NUMBER]
NonNegative = Annotated[float, Field(ge=0), _NUMBER]
Fraction = Annotated[float, Field(ge=0, le=1), _NUMBER]
Rate = Annotated[float, Field(gt=0, le=1), _NUMBER]
Share = Annotated[float, Field(gt=0, lt=1), _NUMBER]
BelowOne = Annotated[float, Field(ge=0, lt=1), _NUMBER]
