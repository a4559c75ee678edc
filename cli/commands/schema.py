"""Print the JSON Schemas of the event types, and of the lists in Redis."""

from typing import Any, Literal
lazy import json

from pydantic import Field
lazy from pydantic import TypeAdapter

from ...stream.settings import Settings
lazy from ...stream.events.schema import EVENT_SCHEMAS
lazy from ...stream.redis.key_schema import Recommendations

_DIALECT = {"$schema": "https://json-schema.org/draft/2020-12/schema"}


class CommandSettings(Settings):
    only: Literal["ratings", "interactions", "social", "users", "items", "list"] | None = Field(
        None, description="print only this schema, instead of an object that contains all of them"
    )


def run_command(settings: CommandSettings) -> None:
    types: dict[str, Any] = {str(event_type): schema for event_type, schema in EVENT_SCHEMAS.items()}
    types["list"] = Recommendations
    schemas = {name: _DIALECT | TypeAdapter(schema_type).json_schema() for name, schema_type in types.items()}
    print(json.dumps(schemas[settings.only] if settings.only else schemas, indent=2))
