"""The base of every schema, and errors that name the key and the fix."""

import difflib
from collections.abc import Iterator
from typing import Annotated, Any, ClassVar, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError, model_validator

from ding_like.config.tree import ConfigError, plain
from ding_like.utils.errors import UsageError


def _not_zero(value: int) -> int:
    if not value:
        raise UsageError("give -1, or a whole number above 0")
    return value


Count = Annotated[int, Field(gt=0)]
Natural = Annotated[int, Field(ge=0)]
CountOrMinusOne = Annotated[int, Field(ge=-1), AfterValidator(_not_zero)]
Positive = Annotated[float, Field(gt=0)]
NonNegative = Annotated[float, Field(ge=0)]
Fraction = Annotated[float, Field(ge=0, le=1)]


class Section(BaseModel):
    """One level of a cfg. ``plumbing`` lists DI-engine's keys that are accepted there and have no effect."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)
    plumbing: ClassVar[tuple[str, ...]] = ()

    @model_validator(mode="before")
    @classmethod
    def _drop_plumbing(cls, value: Any) -> Any:
        if not isinstance(value, dict):
            return value
        return {key: item for key, item in value.items() if key in cls.model_fields or key not in cls.plumbing}

    @classmethod
    def paths(cls, prefix: str = "") -> Iterator[str]:
        """Every dotted key of this schema."""
        for name, field in cls.model_fields.items():
            yield prefix + name
            if isinstance(field.annotation, type) and issubclass(field.annotation, Section):
                yield from field.annotation.paths(f"{prefix}{name}.")

    @classmethod
    def parse(cls, tree: Any) -> Self:
        try:
            return cls.model_validate(plain(tree))
        except ValidationError as error:
            raise ConfigError("\n".join(cls._explain(fault) for fault in error.errors())) from None

    @classmethod
    def _explain(cls, fault: Any) -> str:
        path = ".".join(map(str, fault["loc"]))
        if fault["type"] == "extra_forbidden":
            return f"Unknown cfg key {path!r}. The nearest key is {cls.nearest(path)!r}."
        if fault["type"] == "model_type":
            return f"cfg key {path!r} must be a dict, not {fault['input']!r}."
        if not path:  # about several keys
            return f"cfg: {fault['msg'].removeprefix('Value error, ')}."
        given = "" if isinstance(fault["input"], dict) else f" (got {fault['input']!r})"
        return f"cfg key {path!r}: {fault['msg'].removeprefix('Value error, ')}{given}."

    @classmethod
    def nearest(cls, path: str) -> str:
        def likeness(known: str) -> float:
            # The last part counts most: a key is more often misspelt or misplaced than both.
            last = difflib.SequenceMatcher(None, path.rpartition(".")[2], known.rpartition(".")[2]).ratio()
            return 3 * last + difflib.SequenceMatcher(None, path, known).ratio()

        return max(cls.paths(), key=likeness)


def section(schema: type[Section]) -> Any:
    """The default of a nested section."""
    return Field(default_factory=schema)
