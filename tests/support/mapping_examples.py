"""The examples of docs/mapping.md, and the conversion of flags to a decoder."""

import re
import subprocess
from pathlib import Path

from thawrec.consumers.settings import ServiceSettings
from thawrec.stream.serialization.record_decoder import RecordDecoder

PAGE = Path(__file__).parents[2] / "docs" / "mapping.md"


def read_example(heading):
    """Return the JSON lines under `heading`, and the flags that its shell commands pass to `thawrec consume`."""
    section = PAGE.read_text().partition(f"### {heading}\n")[2]
    records, script = (re.search(rf"```{language}\n(.*?)```", section, re.DOTALL)[1] for language in ("json", "sh"))
    command = ["bash", "-ec", 'thawrec() { printf "%s\\n" "$@"; }\n' + script]
    _, *flags = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
    return records.encode().splitlines(), flags


def create_decoder(**options):
    settings = ServiceSettings(**{"state_dir": "state"} | options)
    return RecordDecoder((1, 5), settings.mapping, settings.route_groups)


def get_interaction_rows(batch):
    """Return (user, item, type) for each interaction, sorted."""
    events = batch.interactions
    return sorted(zip(events.user, events.item, events.type, strict=True)) if events else []


def get_alias_rows(batch):
    return sorted(zip(batch.aliases.user, batch.aliases.alias, strict=True)) if batch.aliases else []
