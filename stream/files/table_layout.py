"""The assignment of a table's columns to event fields, for delimited text and Parquet."""

from dataclasses import dataclass, field

from ..errors import ThawrecError
from ..events.field_mapping import ATTRIBUTE_PREFIX, ATTRIBUTES_FIELD, NO_SOURCE
from ..events.limits import MAX_COLUMNS
from .column_aliases import FieldColumns, check_rating_column, find_column
from .load_report import INTERACTIONS_HINT
from .read_context import ReadContext


@dataclass
class TableLayout:
    """The meaning of a table's columns.

    Attributes:
        names: The column names. Without a header they are "column 1" and so on.
        columns: The columns of each field, and of each attribute under `ATTRIBUTE_PREFIX`.
        deleted_if: The values that mark a deletion, by column index.
        constants: The text of each field that is null in its columns, or has none.
    """

    names: list[str]
    columns: FieldColumns
    deleted_if: dict[int, set[str]] = field(default_factory=dict)
    constants: dict[str, str] = field(default_factory=dict)

    @property
    def used_indices(self) -> set[int]:
        return {index for indices in self.columns.values() for index in indices} | self.deleted_if.keys()


def complete_layout(layout: TableLayout, sample_rows: list[list[str]], location: str, context: ReadContext) -> None:
    """Add the constants and the `--deleted-if` and attribute columns to `layout`, and describe it in the report.

    Raises:
        ThawrecError: A column is missing or ambiguous. The message starts with `location`.
    """
    settings, report = context.settings, context.report
    event_type, names = report.event_type, layout.names
    layout.constants = _get_constants(location, context)
    if len(names) > MAX_COLUMNS:
        raise ThawrecError(f"{location}: there are over {MAX_COLUMNS} columns")
    column_list = "the columns are " + ", ".join(repr(name[:40]) for name in names)
    mapped_sources = settings.mapping.sources.get(event_type, {})
    for name, sources in mapped_sources.items():
        if name not in layout.columns and NO_SOURCE not in sources:
            raise ThawrecError(f"{location}: --map {event_type}.{name} names {sources[0]!r}, but {column_list}")
    for name in layout.constants.keys() - mapped_sources.keys():
        layout.columns.pop(name, None)
    for source, values in settings.mapping.deleted_if.get(event_type, {}).items():
        if (index := find_column(source, names)) is None:
            raise ThawrecError(f"{location}: --deleted-if names {source!r}, but {column_list}")
        layout.deleted_if[index] = values
    for name in report.spec.required_fields:
        if {*layout.columns, *layout.constants}.isdisjoint([name, *report.spec.fields[name].required_unless]):
            may_be_counts = name == "rating" and not settings.play_counts
            raise ThawrecError(
                f"{location}: cannot tell which column is the {name}; {column_list}. "
                f"Give its name or number with --map {event_type}.{name}=COLUMN"
                + (", or give --play-counts if the file holds counts" if may_be_counts else "")
                + (f". {INTERACTIONS_HINT}" if name == "rating" else "")
            )
    for name, (index, *_) in layout.columns.items():
        if names.count(names[index]) > 1 and name not in mapped_sources:
            raise ThawrecError(
                f"{location}: two columns are named {names[index]!r}; give --map {event_type}.{name}=NUMBER"
            )
    sample = {name: [row[index] for row in sample_rows if index < len(row)] for index, name in enumerate(names)}
    check_rating_column(event_type, sample, settings, location)

    used_indices = layout.used_indices
    unused_columns = {name: index for index, name in enumerate(names) if name and index not in used_indices}
    if report.spec.infers_attributes and not any(name.startswith(ATTRIBUTES_FIELD) for name in mapped_sources):
        attribute_names = filter(context.attribute_filter.accept_name, unused_columns)
        layout.columns |= {ATTRIBUTE_PREFIX + name: [unused_columns[name]] for name in attribute_names}
    elif unused_columns:
        report.notes.append("not used: " + ", ".join(unused_columns))
    report.sources = {name: " or ".join(names[index] for index in indices) for name, indices in layout.columns.items()}


def _get_constants(location: str, context: ReadContext) -> dict[str, str]:
    """Return the constants of `--map`. Raise `ThawrecError`, starting with `location`, for a rule that needs JSON."""
    route = context.route_group.routes[0]
    rules = route.rules
    has_constant_id = not rules.constants.keys().isdisjoint(context.report.spec.key_fields)
    if not route.is_default or rules.selected or rules.ignored or rules.array_path or has_constant_id:
        raise ThawrecError(
            f"{location}: --route, --select, --ignore, --explode and a constant id apply only to JSON, "
            f"and {route.event_type} has one of them. Remove it, or convert the file to JSON Lines"
        )
    return rules.constants
