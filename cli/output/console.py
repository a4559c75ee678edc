"""Terminal output shared by the commands. IDs and titles are printed as text, never as markup or escape sequences."""

from collections.abc import Iterable, Sequence

from rich import box
from rich.console import Console
from rich.table import Table
lazy from rich.progress import MofNCompleteColumn, Progress

stdout_console = Console(markup=False, highlight=False, emoji=False)
stderr_console = Console(markup=False, highlight=False, emoji=False, stderr=True)


def escape_unprintable(value: object) -> str:
    """Return `str(value)` with unprintable characters replaced by their Python escape sequences."""
    return "".join(character if character.isprintable() else repr(character)[1:-1] for character in str(value))


def print_line(text: str, style: str | None = None) -> None:
    """Print `text` to standard output, escaped and without line wrapping."""
    stdout_console.print(escape_unprintable(text), style=style, soft_wrap=True)


def print_diagnostic(text: str, style: str | None = None) -> None:
    """Print `text` to standard error, escaped and without line wrapping."""
    stderr_console.print(escape_unprintable(text), style=style, soft_wrap=True)


def print_table(
    columns: Sequence[str], rows: Iterable[Sequence[object]], title: str | None = None, *, show_header: bool = True
) -> None:
    """Print a table to standard output, with `title` and every cell escaped."""
    table = Table(
        title=title and escape_unprintable(title), title_justify="left", box=box.SIMPLE_HEAD, show_header=show_header
    )
    for column in columns:
        table.add_column(column, overflow="fold")
    for row in rows:
        table.add_row(*map(escape_unprintable, row))
    stdout_console.print(table)


def create_progress() -> Progress:
    """Return a progress display on standard error. It is disabled unless that is a terminal."""
    columns = *Progress.get_default_columns(), MofNCompleteColumn()
    return Progress(*columns, console=stderr_console, transient=True, disable=not stderr_console.is_terminal)
