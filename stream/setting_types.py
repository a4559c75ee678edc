"""Field types that accept both a parsed flag and the string of an environment variable."""

import math
import shlex
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, FiniteFloat

MAX_RATING = 1e9
DEFAULT_SCALE = 1.0, 5.0
"""The scale of the ratings that play counts become, and that interactions imply if no scale is given."""
UNKNOWN_SCALE = math.inf, -math.inf
"""The empty scale, with which a parser rejects every rating."""


def _split_pair(value: Any) -> Any:
    return value.strip("[]() ").replace(",", " ").split() if isinstance(value, str) else value


def _validate_rating_scale(scale: tuple[float, float]) -> tuple[float, float]:
    low, high = scale
    if not -MAX_RATING <= low < high <= MAX_RATING:
        raise ValueError(f"expected LOW below HIGH, both within ±{MAX_RATING:g}, got LOW={low:g} and HIGH={high:g}")
    return scale


def _split_shell_arguments(value: Any) -> Any:
    return shlex.split(value) if isinstance(value, str) else value


RatingScale = Annotated[
    tuple[FiniteFloat, FiniteFloat], BeforeValidator(_split_pair), AfterValidator(_validate_rating_scale)
]
"""The minimum and maximum rating: `--scale 1 5`, or `THAWREC_SCALE="1 5"`."""

PublishScope = Annotated[Literal["all", "cold"], Field(description="write lists for all users, or only for cold users")]

ShellArgumentList = Annotated[list[str], BeforeValidator(_split_shell_arguments)]
"""The values of a repeatable flag. An environment variable is split with shell quoting rules."""
