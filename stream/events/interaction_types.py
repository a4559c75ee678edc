"""The interaction types, their weights, and the settings that change them."""

import re
from typing import Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from ..setting_types import ShellArgumentList

DEFAULT_INTERACTION_TYPE = "click"
DEFAULT_INTERACTION_WEIGHTS = {
    "view": 1.0,
    "click": 1.5,
    "play": 2.5,
    "like": 4.0,
    "cart": 4.0,
    "purchase": 8.0,
    "dislike": -4.0,
    "impression": 0.0,
}
"""A weight of 1 or more is a like, a negative weight a dislike, and 0 an exposure without a response."""

RATING_TYPES = frozenset({"rate", "rated", "rating"})
"""An interaction of one of these types is a rating, unless `--interaction-type` names the type."""

MAX_INTERACTION_TYPES = 64
_MAX_WEIGHT = 1000
_RULE_PATTERN = re.compile(r"(?P<name>[^=]{1,64})=(?P<weight>ignore|[-+]?(\d+\.?\d*|\.\d+))")


def normalize_interaction_type(name: str) -> str:
    """Return the form in which type names are compared and stored."""
    return name.strip().casefold()


class InteractionTypeSettings(BaseModel):
    """Shared by the parsers, which validate each event's type, and by the model, which weighs it."""

    model_config = ConfigDict(title="interactions", defer_build=True)

    interaction_type: ShellArgumentList = Field(
        [],
        description="add a type or change its weight, as in share=4, or skip it, as in scroll=ignore; may be repeated",
        json_schema_extra={"metavar": "TYPE=WEIGHT"},
    )

    @property
    def interaction_weights(self) -> dict[str, float | None]:
        """The weight of every known type, or None for an ignored type."""
        weights: dict[str, float | None] = dict(DEFAULT_INTERACTION_WEIGHTS)
        weights.update(map(_parse_rule, self.interaction_type))
        return weights

    @model_validator(mode="after")
    def _validate_interaction_types(self) -> Self:
        if sum(weight is not None for weight in self.interaction_weights.values()) > MAX_INTERACTION_TYPES:
            raise ValueError(f"--interaction-type: at most {MAX_INTERACTION_TYPES} types may have a weight")
        return self


class InteractionSettings(InteractionTypeSettings):
    """Adds the settings that only the model reads."""

    recommend_again: ShellArgumentList = Field(
        [],
        description="a type of interaction after which the item may still be recommended; may be repeated",
        json_schema_extra={"metavar": "TYPE"},
    )

    @property
    def repeatable_types(self) -> frozenset[str]:
        return frozenset(map(normalize_interaction_type, self.recommend_again))

    @model_validator(mode="after")
    def _validate_repeatable_types(self) -> Self:
        known_types = [name for name, weight in self.interaction_weights.items() if weight is not None]
        if unknown_types := self.repeatable_types.difference(known_types):
            raise ValueError(f"--recommend-again {min(unknown_types)!r}: expected one of {', '.join(known_types)}")
        return self


def _parse_rule(rule: str) -> tuple[str, float | None]:
    match = _RULE_PATTERN.fullmatch(rule)
    weight = float(match["weight"]) if match and match["weight"] != "ignore" else None
    if not match or abs(weight or 0) > _MAX_WEIGHT:
        raise ValueError(
            f"--interaction-type {rule!r}: expected TYPE=WEIGHT with a weight within ±{_MAX_WEIGHT}, or TYPE=ignore"
        )
    return normalize_interaction_type(match["name"]), weight
