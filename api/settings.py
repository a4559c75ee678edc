"""The keyword arguments of `Recommender`."""

from typing import Any

from pydantic import ValidationError

from ..consumers.retention.settings import RetentionSettings
from ..models.settings import ModelSettings
from ..stream.errors import ThawrecError
from ..stream.files.settings import FileSettings
from ..stream.settings import EVENT_TYPES


class RecommenderSettings(ModelSettings, FileSettings, RetentionSettings):
    """The settings of `replay` that say how events are read and learned."""


def parse_settings(values: dict[str, Any]) -> RecommenderSettings:
    """Validate `values`. Raise `ThawrecError`, naming the setting, if one is unknown or invalid."""
    if event_types := values.keys() & EVENT_TYPES:
        raise ThawrecError(f"{min(event_types)}: is not a setting; pass events to learn_many")
    try:
        return RecommenderSettings(**values)
    except ValidationError as error:
        problems = (": ".join([*map(str, problem["loc"][:1]), problem["msg"]]) for problem in error.errors())
        raise ThawrecError(f"invalid setting: {'; '.join(problems)}") from None
