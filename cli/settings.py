"""Settings that several commands share."""

from typing import Literal

from pydantic import Field

from ..stream.settings import Settings

type LogFormat = Literal["text", "json"]


class JsonOutputSettings(Settings):
    print_json: bool = Field(False, alias="json", description="print JSON instead of tables")


class LoggingSettings(Settings):
    log_format: LogFormat = Field("text", description="the format of log lines")


class UserSettings(Settings):
    user: str = Field(description="the user ID", json_schema_extra={"positional": True})
