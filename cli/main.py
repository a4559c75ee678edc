"""The `thawrec` entry point. Only the selected subcommand is imported, which keeps startup short."""

import argparse
import sys
from collections.abc import Sequence
from importlib import import_module
from types import ModuleType
lazy from importlib.metadata import version

from ..consumers.runtime.tuning import tune_command_process
from ..stream.errors import ThawrecError
lazy from .arguments import create_command_parser, load_settings, parse_arguments

COMMANDS = {
    "demo": "stream a synthetic dataset; needs no setup",
    "replay": "compute lists or a checkpoint from files; needs no servers",
    "evaluate": "compare every strategy on your files",
    "produce": "send files to Kafka",
    "consume": "run the service: read events from Kafka, write lists to Redis",
    "get": "print a user's list from Redis",
    "serve": "serve lists over HTTP, with a dashboard",
    "status": "show the status of the service and its replicas",
    "inspect": "show all stored data about a user, and explain their list",
    "dead-letters": "show rejected events",
    "repair": "read rejected events again, after correcting a setting",
    "schema": "print the JSON Schemas of events and lists",
    "reshard": "write the checkpoints of M shards from those of N",
    "reset": "delete the state of one namespace",
}

_EXIT_INTERRUPTED = 130


def run_cli() -> int:
    """The console script: `main`, with the process-wide tuning that only a program may apply."""
    with tune_command_process():
        return main()


def main(argv: Sequence[str] | None = None) -> int:
    """Run the subcommand in `argv` (default: `sys.argv[1:]`), and return the exit code.

    Raises:
        SystemExit: With code 0 after `--help` or `--version`, and with code 2 after a usage error.
    """
    arguments = list(sys.argv[1:] if argv is None else argv)
    try:
        command_name = _create_root_parser().parse_args(arguments[:1] or ["--help"]).command
        _run_subcommand(command_name, arguments[1:])
    except (ThawrecError, OSError) as error:
        if not isinstance(error, BrokenPipeError):
            print(f"thawrec: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return _EXIT_INTERRUPTED
    return 0


def import_command(command_name: str) -> ModuleType:
    """Import the module that implements `command_name`, a key of `COMMANDS`."""
    return import_module(f".commands.{command_name.replace('-', '_')}", __package__)


class _VersionAction(argparse.Action):
    """Reads the package metadata, which is slow, only when `--version` is given."""

    def __call__(self, parser: argparse.ArgumentParser, *_: object) -> None:
        print("thawrec", version("thawrec"))
        parser.exit()


def _create_root_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="thawrec",
        description="A streaming recommender for cold users.",
        epilog="Start with 'thawrec demo'. 'thawrec COMMAND --help' lists a command's settings.",
    )
    parser.add_argument("--version", action=_VersionAction, nargs=0, help="print the version")
    subparsers = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    for command_name, summary in COMMANDS.items():
        subparsers.add_parser(command_name, help=summary)
    return parser


def _run_subcommand(command_name: str, arguments: list[str]) -> None:
    command = import_command(command_name)
    parser = create_command_parser(f"thawrec {command_name}", command.__doc__, command.CommandSettings)
    overrides = parse_arguments(parser, command.CommandSettings, arguments)
    command.run_command(load_settings(command.CommandSettings, overrides))
