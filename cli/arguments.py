"""Builds an argparse parser from a settings class, so that each setting is declared once.

argparse only splits the command line; pydantic converts and validates the values. pydantic-settings' own parser is
not used because it splits list values at commas, which `--map` and `--kafka-option` values contain.
"""

import argparse
from typing import Any, get_origin
lazy from difflib import get_close_matches

from pydantic import BaseModel, ValidationError

from ..stream.errors import ThawrecError
from .options import Option, list_options

_METAVARS = {"int": "N", "float": "X", "Path": "PATH"}


def create_command_parser(
    program_name: str, description: str | None, settings_class: type[BaseModel]
) -> argparse.ArgumentParser:
    """Return a parser with an argument for each field of `settings_class`, except secrets."""
    options = list_options(settings_class)
    positionals = [option for option in options if option.is_positional]
    parser = argparse.ArgumentParser(
        prog=program_name,
        usage=" ".join(["%(prog)s", *(option.name.upper() for option in positionals), "[options]"]),
        description=description,
        epilog="Each flag is also an environment variable: --some-name is THAWREC_SOME_NAME.",
        formatter_class=argparse.RawDescriptionHelpFormatter,
        argument_default=argparse.SUPPRESS,  # an omitted flag must not override its environment variable
        allow_abbrev=False,
    )
    for option in positionals:
        parser.add_argument(option.name, metavar=option.name.upper(), help=_format_help(option))
    sections: dict[str | None, Any] = {None: parser}
    for option in (option for option in options if option.has_flag):
        title = None if option.declaring_class is settings_class else option.declaring_class.model_config.get("title")
        if title not in sections:
            sections[title] = parser.add_argument_group(title)
        sections[title].add_argument(option.flag, help=_format_help(option), **_get_argparse_options(option))
    return parser


def parse_arguments(
    parser: argparse.ArgumentParser, settings_class: type[BaseModel], arguments: list[str]
) -> dict[str, Any]:
    """Return the unvalidated values in `arguments` by option name. Exit with code 2 on a usage error."""
    namespace, unknown_arguments = parser.parse_known_args(arguments)
    if unknown_arguments:
        suggestion = _suggest_argument(unknown_arguments[0], settings_class) or f"See '{parser.prog} --help'."
        parser.error(f"unrecognized arguments: {' '.join(unknown_arguments)}. {suggestion}")
    return vars(namespace)


def load_settings[S: BaseModel](settings_class: type[S], overrides: dict[str, Any]) -> S:
    """Create `settings_class` from `overrides` and the environment.

    Raises:
        ThawrecError: A setting is missing or invalid. The message omits the value, which may be a secret.
    """
    try:
        return settings_class(**overrides)
    except ValidationError as error:
        options = {option.name: option for option in list_options(settings_class)}
        messages = []
        for details in error.errors(include_input=False):
            message = details["msg"].removeprefix("Value error, ")
            if details["loc"]:
                option = options[str(details["loc"][0])]
                label = f"{option.flag} ({option.variable})" if option.has_flag else option.variable
                is_missing = details["type"] == "missing" and len(details["loc"]) == 1
                message = f"{label} is required: {option.field.description}" if is_missing else f"{label}: {message}"
            messages.append(message)
        raise ThawrecError("; ".join(messages)) from None


def _suggest_argument(unknown_argument: str, settings_class: type[BaseModel]) -> str | None:
    flags = [option.flag for option in list_options(settings_class) if option.has_flag]
    if not unknown_argument.startswith("-") and "--ratings" in flags:
        return "Each file needs a flag, as in --ratings FILE."
    matches = get_close_matches(unknown_argument.partition("=")[0], flags, n=1, cutoff=0.7)
    return f"Did you mean {matches[0]}?" if matches else None


def _format_help(option: Option) -> str:
    help_text = option.field.description or ""
    if option.field.is_required():
        help_text += " (required)"
    elif default := option.format_default():
        help_text += f" (default: {default})"
    return help_text.replace("%", "%%")


def _get_argparse_options(option: Option) -> dict[str, Any]:
    value_type = option.value_type
    if value_type is bool:
        return {"action": argparse.BooleanOptionalAction if option.field.default else "store_true"}
    if option.choices:
        return {"choices": option.choices, "metavar": option.metavar}
    if get_origin(value_type) is tuple:
        return {"nargs": 2, "metavar": option.metavar or ("LOW", "HIGH")}
    return {
        "action": "append" if get_origin(value_type) is list else "store",
        "metavar": option.metavar or _METAVARS.get(value_type.__name__, "TEXT"),
    }
