"""The state that the readers share while they read one file."""

from dataclasses import replace

from ..events.field_mapping import FieldMapping
from ..events.field_types import CATEGORIES, TIMESTAMP
from ..events.routes import group_own_routes
from ..serialization.json_parser import JsonEventParser
from .attribute_filter import AttributeFilter
from .load_report import LoadReport
from .settings import FileSettings
from .value_formats import ListSplitter, TimestampParser


class ReadContext:
    """The settings, the report, and the formats detected so far in one file."""

    def __init__(self, settings: FileSettings, report: LoadReport) -> None:
        self.settings, self.report = settings, report
        self.route_group = group_own_routes(settings.routes, report.event_type)
        self.has_routes = not all(route.is_plain for route in self.route_group.routes)
        self.attribute_filter = AttributeFilter()
        self.timestamp_parser = TimestampParser(settings.date_format, report)
        self._list_splitter = ListSplitter(settings.list_delimiter, report)

    def create_parser(self, mapping: FieldMapping) -> JsonEventParser:
        """Return a parser that applies this file's formats, with no limit on the rating scale."""
        return JsonEventParser(
            self.report.event_type,
            None,
            replace(mapping, embedding_size=self.settings.embedding_size),
            converters={TIMESTAMP: self.timestamp_parser.parse_values, CATEGORIES: self._list_splitter.split_values},
            is_attribute=self.attribute_filter.accept_name,
        )
