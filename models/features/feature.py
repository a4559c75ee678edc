"""The declaration of a ranking feature."""

from dataclasses import dataclass
from enum import Flag, auto
from typing import NamedTuple

from ..ranking.reasons import Reason


class Input(Flag):
    """The data that a feature reads, besides other users' ratings."""

    NONE = 0
    OWN_RATINGS = auto()
    LINKS = auto()
    ATTRIBUTES = auto()
    PERCEPTION = auto()
    PROFILES = auto()  # attributes or perception
    INTERESTS = auto()
    CATEGORIES = auto()
    CLUSTER = auto()  # anything from which the user's cluster can be selected
    TIMESTAMPS = auto()
    IMPRESSIONS = auto()
    FORECAST = auto()
    NO_FORECAST = auto()


class Prior(NamedTuple):
    """A feature's weight before training, for users with no ratings, with at most `cold_ratings`, and with more."""

    new: float
    cold: float
    warm: float


@dataclass(frozen=True)
class Feature:
    """One term of the ranker's score. Its value is 0 where its inputs are missing.

    Attributes:
        name: The key of its weights in a checkpoint. Renaming a feature resets them to the prior.
        label: Its name on the dashboard.
        reason: The reason to which its part of the score is attributed.
        prior: The weights that it starts from, and toward which training regularizes.
        required_inputs: Without all of these, the dashboard shows its weight as 0.
        lower_bound: The lowest weight that training may give it. By default it never counts against an item.
        prior_precision: A multiplier of the evidence that is needed to move its weight from the prior.
    """

    name: str
    label: str
    reason: Reason
    prior: Prior
    required_inputs: Input = Input.NONE
    lower_bound: float = 0
    prior_precision: float = 1
