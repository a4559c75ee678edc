"""Generates docs/settings.md from the commands' settings classes: python -m scripts.settings_page"""

from collections import defaultdict
from pathlib import Path

from thawrec.cli.main import COMMANDS, import_command
from thawrec.cli.options import Option, list_options

PAGE = Path(__file__).parent.parent / "docs" / "settings.md"

_PAGE_HEADER = """# Settings

Each setting is a flag and an environment variable: `--top-k` is `THAWREC_TOP_K`. The flag takes precedence. In a
variable, write a scale as `"1 5"`, a Boolean as `true` or `false`, and the values of a repeatable flag separated by
spaces. An empty variable is ignored, and so is a Kubernetes service link such as `THAWREC_PORT=tcp://10.0.0.1:80`.
Passwords and tokens have no flag, because every user of a machine can read a command line.

`python -m scripts.settings_page` generates this page.
"""
_TABLE_HEADER = "| setting | default | meaning |\n|---|---|---|\n"


def render() -> str:
    """Return the page, with one table for each set of commands that share settings. Shared settings come first."""
    commands_by_row: dict[str, list[str]] = defaultdict(list)
    for command_name in COMMANDS:
        for option in list_options(import_command(command_name).CommandSettings):
            commands_by_row[_format_row(option)].append(command_name)
    rows_by_heading: dict[str, list[str]] = defaultdict(list)
    for row, command_names in sorted(commands_by_row.items(), key=lambda entry: len(entry[1]) == 1):
        rows_by_heading[", ".join(f"`{name}`" for name in command_names)].append(row)
    tables = (f"\n## {heading}\n\n{_TABLE_HEADER}{''.join(rows)}" for heading, rows in rows_by_heading.items())
    return _PAGE_HEADER + "".join(tables)


def _format_row(option: Option) -> str:
    label = option.flag if option.has_flag else option.name.upper() if option.is_positional else option.variable
    default = "required" if option.field.is_required() else option.format_default()
    description = (option.field.description or "").replace("|", "\\|")
    if option.choices:
        description += ": " + ", ".join(f"`{choice}`" for choice in option.choices)
    return f"| `{label}` | {default} | {description} |\n"


if __name__ == "__main__":
    PAGE.write_text(render())
