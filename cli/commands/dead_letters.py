"""Show the newest rejected events, each with its source location, rejection reason and payload."""

import sys
from typing import Any
lazy import json

from pydantic import Field

from ...stream.kafka.settings import KafkaSettings
from ..settings import JsonOutputSettings
lazy from ...stream.kafka.dead_letters import MissingTopicError, read_dead_letters
lazy from ..output.console import print_line, print_table
lazy from ..output.formatting import format_timestamp

_MAX_PAYLOAD_LENGTH = 200
_LOCATION_FIELDS = "topic", "partition", "offset", "line"


class CommandSettings(KafkaSettings, JsonOutputSettings):
    last: int = Field(20, ge=1, le=100_000, description="the number of dead letters to show")


def run_command(settings: CommandSettings) -> None:
    try:
        dead_letters = read_dead_letters(settings, settings.last)
    except MissingTopicError as error:  # not a failure: the topic does not exist until a consumer has started
        print(f"thawrec: {error}", file=sys.stderr)
        return
    if settings.print_json:
        for dead_letter in dead_letters:
            print(json.dumps(dead_letter))
    elif dead_letters:
        print_table(["written", "location", "reason", "payload"], map(_format_row, dead_letters))
    else:
        print_line(f"No dead letters in {settings.get_topic('dead-letters')}.")


def _format_row(dead_letter: dict[str, Any]) -> list[object]:
    location = ", ".join(f"{name} {dead_letter[name]}" for name in _LOCATION_FIELDS if name in dead_letter)
    payload = str(dead_letter.get("payload", ""))
    if len(payload) > _MAX_PAYLOAD_LENGTH:
        payload = payload[:_MAX_PAYLOAD_LENGTH] + "…"
    return [format_timestamp(dead_letter["at"]), location.removeprefix("topic "), dead_letter.get("reason"), payload]
