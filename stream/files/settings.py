"""Settings that name the input files and say how to read them."""

import io
from pathlib import Path

from pydantic import ConfigDict, Field, FiniteFloat, field_validator

from ..errors import ThawrecError
from ..events.field_mapping import MappingSettings
from ..setting_types import RatingScale
from ..settings import EVENT_TYPES, EventType


class FileSettings(MappingSettings):
    model_config = ConfigDict(title="input files (delimited text, JSON or Parquet; text may be compressed)")

    ratings: Path | None = Field(None, description="user, item, rating and, optionally, a timestamp")
    interactions: Path | None = Field(None, description="user, item and, optionally, a type and a timestamp")
    social: Path | None = Field(None, description="user and friend")
    users: Path | None = Field(None, description="user, and any attributes")
    items: Path | None = Field(None, description="item, title and categories")
    scale: RatingScale | None = Field(
        None, description="the lowest and highest rating (default: inferred, and printed)"
    )
    play_counts: bool = Field(False, description="the ratings are counts: sum them, and rank each user's into likes")
    unrated: FiniteFloat | None = Field(
        None, description="a value, such as 0, that means 'used but not rated'; it counts as a weak like"
    )
    date_format: str | None = Field(
        None, description="the strptime format of dates that are ambiguous without one, as in '%d/%m/%Y %H:%M'"
    )
    list_delimiter: str | None = Field(
        None, min_length=1, description="what separates the categories or interests in one cell (default: detected)"
    )
    skip_id_checks: bool = Field(False, description="accept ids that look rounded, or that do not match across files")
    encoding: str = Field("utf-8-sig", description="the files' text encoding, such as cp1252 or utf-16")
    max_rejected: float = Field(0.1, ge=0, le=1, description="stop if more than this fraction of a file is rejected")

    @property
    def files(self) -> dict[EventType, Path]:
        """The path for each event type that has one. Raises `ThawrecError` if there is none."""
        if files := {event_type: path for event_type in EVENT_TYPES if (path := getattr(self, event_type))}:
            return files
        *flags, last_flag = (f"--{event_type}" for event_type in EVENT_TYPES)
        raise ThawrecError(f"name a file with {', '.join(flags)} or {last_flag}")

    @field_validator("encoding")
    @classmethod
    def _validate_encoding(cls, name: str) -> str:
        try:
            io.TextIOWrapper(io.BytesIO(), name)
        except LookupError:
            raise ValueError(f"{name!r} is not a text encoding") from None
        return name
