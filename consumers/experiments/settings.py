"""The setting `--experiment`. This module imports no numerical library, so that commands can list it without delay."""

import re
from collections import Counter
from typing import NamedTuple, Self, get_args

from pydantic import ConfigDict, Field, model_validator

from ...models.settings import ModelSettings, StrategyName

MAX_VARIANTS = 8
_TERM_PATTERN = re.compile(r"\s*(?P<strategy>[^=\s]+)\s*=\s*(?P<percent>\d{1,3}(\.\d{1,2})?)\s*")


class Variant(NamedTuple):
    name: str  # the strategy, with "-2", "-3" and so on if it is repeated
    strategy: StrategyName
    percent: float


class Experiment(NamedTuple):
    """The variants in order of name, and the index of the one that the others are compared with."""

    variants: tuple[Variant, ...]
    control_index: int

    @property
    def control(self) -> Variant:
        return self.variants[self.control_index]

    @property
    def split(self) -> str:
        """The canonical form of the setting. It identifies the experiment, and salts the hash of the user ids."""
        return ",".join(f"{variant.name}={variant.percent:g}" for variant in self.variants)


def parse_experiment(split: str, preferred_control: StrategyName = "blend") -> Experiment:
    """Parse a `split` such as "blend=90,popularity=10". The control is `preferred_control`, or else the first variant.

    Raises:
        ValueError: `split` is malformed, or its percentages do not add up to 100.
    """
    terms = split.split(",")
    if not 2 <= len(terms) <= MAX_VARIANTS:
        raise ValueError(f"--experiment: expected 2 to {MAX_VARIANTS} variants, as in blend=90,popularity=10")
    variants, count_by_strategy = [], Counter[str]()
    for strategy, percent in map(_parse_term, terms):
        count_by_strategy[strategy] += 1
        suffix = f"-{count_by_strategy[strategy]}" if count_by_strategy[strategy] > 1 else ""
        variants.append(Variant(strategy + suffix, strategy, percent))
    if (total_percent := round(sum(variant.percent for variant in variants), 2)) != 100:
        raise ValueError(f"--experiment: the percentages must add up to 100, got {total_percent:g}")
    control = next((variant for variant in variants if variant.strategy == preferred_control), variants[0])
    variants.sort()
    return Experiment(tuple(variants), variants.index(control))


def _parse_term(term: str) -> tuple[StrategyName, float]:
    match = _TERM_PATTERN.fullmatch(term)
    if not match or not float(match["percent"]):
        raise ValueError(f"--experiment {term!r}: expected STRATEGY=PERCENT, above 0 and with at most two decimals")
    strategies: tuple[StrategyName, ...] = get_args(StrategyName)
    if match["strategy"] not in strategies:
        raise ValueError(f"--experiment {term!r}: expected one of the strategies {', '.join(strategies)}")
    return strategies[strategies.index(match["strategy"])], float(match["percent"])


class ExperimentSettings(ModelSettings):
    model_config = ConfigDict(title="experiment")

    experiment: str | None = Field(
        None,
        description="split the users among strategies and compare them, as in blend=90,popularity=10",
        json_schema_extra={"metavar": "STRATEGY=PERCENT,..."},
    )

    @property
    def parsed_experiment(self) -> Experiment | None:
        return parse_experiment(self.experiment, self.strategy) if self.experiment else None

    @model_validator(mode="after")
    def _validate_experiment(self) -> Self:
        _ = self.parsed_experiment
        return self
