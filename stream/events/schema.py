"""A `TypedDict` for each event type, from which `thawrec schema` generates the JSON Schemas."""

from typing import Any, Required, TypedDict

from ..settings import EventType
from .event_types import EVENT_SPECS, EventSpec


def _create_typed_dict(spec: EventSpec) -> Any:
    required: Any = Required
    annotations = {
        name: required[field.type.annotation] if name in spec.key_fields else field.type.annotation | None
        for name, field in spec.fields.items()
        if field.is_in_schema
    }
    typed_dict: Any = TypedDict(spec.title, annotations, total=False)  # type: ignore[misc]
    typed_dict.__doc__ = spec.description
    return typed_dict


EVENT_SCHEMAS: dict[EventType, Any] = {event_type: _create_typed_dict(spec) for event_type, spec in EVENT_SPECS.items()}
