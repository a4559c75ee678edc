"""The retention settings of `consume` and `replay`."""

from typing import NamedTuple, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

_DAY_MS = 24 * 3_600_000
_MAX_RETENTION_DAYS = 36_500


class RetentionPolicy(NamedTuple):
    period_ms: int
    expires_ratings: bool = False


class RetentionSettings(BaseModel):
    model_config = ConfigDict(title="retention", defer_build=True)

    retention_days: float | None = Field(
        None,
        gt=0,
        le=_MAX_RETENTION_DAYS,
        description="expire interactions after this many days of event time, and then inactive users and unused items",
    )
    expire_ratings: bool = Field(False, description="with --retention-days, expire ratings and seen flags too")

    @property
    def retention_policy(self) -> RetentionPolicy | None:
        """None if nothing expires."""
        if self.retention_days is None:
            return None
        return RetentionPolicy(round(self.retention_days * _DAY_MS), self.expire_ratings)

    @model_validator(mode="after")
    def _validate_retention(self) -> Self:
        if self.expire_ratings and self.retention_days is None:
            raise ValueError("--expire-ratings requires --retention-days")
        return self
