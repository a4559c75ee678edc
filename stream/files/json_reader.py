"""Reading of JSON Lines, of a JSON array of events, and of pretty-printed events."""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pydantic_core import from_json

from ..errors import ThawrecError
from ..events.batch import MISSING_TIMESTAMP, EventBatch
from ..events.field_mapping import FieldMapping
from ..events.limits import MAX_COLUMNS, MAX_EVENT_BYTES
from ..events.timestamps import TIMESTAMP_REQUIREMENT
from ..serialization.routed_parser import RoutedEvents, RoutedParser
from .block_reader import Block, split_parts
from .column_aliases import check_rating_column, match_columns
from .csv_sniffer import SAMPLE_LINE_COUNT
from .id_encoding import encode_ids
from .load_report import LineNumbers, LoadReport
from .read_context import ReadContext

_BETWEEN_VALUES = re.compile(r"[\s,\[\]]*")

type _ParseFunction = Callable[[list[bytes], NDArray[np.int64]], RoutedEvents]


class JsonChunk(NamedTuple):
    """The JSON text of some events, and the line on which each starts."""

    events: list[bytes]
    line_numbers: LineNumbers


def split_json_lines(blocks: Iterable[Block]) -> Iterator[JsonChunk]:
    """Yield the non-blank lines of `blocks`."""
    for block in blocks:
        lines = block.text.encode(errors="surrogatepass").split(b"\n")
        has_text = np.frombuffer(bytes(map(bool, map(bytes.strip, lines))), bool)
        yield JsonChunk(list(filter(bytes.strip, lines)), block.first_line + np.flatnonzero(has_text))


def split_json_values(chunks: Iterable[str], report: LoadReport) -> Iterator[JsonChunk]:
    """Yield the elements of an array, or consecutive objects, holding only one of `chunks` in memory.

    Raises:
        ThawrecError: The syntax is invalid. Unlike in JSON Lines, the next event cannot be found after an error.
    """
    decode_value = json.JSONDecoder().raw_decode
    text, line_number, open_bracket_count = "", 1, 0
    for chunk in chain(chunks, [None]):
        text += chunk or ""
        end = len(text) - (0 if chunk is None else MAX_EVENT_BYTES)  # an event that starts earlier is complete
        events, line_numbers, offset = [], [], 0
        while offset < end:
            gap = _BETWEEN_VALUES.match(text, offset, end)
            assert gap is not None
            open_bracket_count += gap[0].count("[") - gap[0].count("]")
            line_number += gap[0].count("\n")
            if gap[0]:
                offset = gap.end()
                continue
            try:
                event = text[offset : decode_value(text, offset)[1]]
            except (ValueError, RecursionError) as error:
                line_number += text.count("\n", offset, getattr(error, "pos", offset))
                raise ThawrecError(
                    f"{report.format_location(line_number)}: invalid JSON, or an event over {MAX_EVENT_BYTES:,} bytes: "
                    f"{getattr(error, 'msg', error)}"
                ) from None
            events.append(event.replace("\n", " ").encode(errors="surrogatepass"))
            line_numbers.append(line_number)
            line_number, offset = line_number + event.count("\n"), offset + len(event)
        text = text[offset:]
        yield JsonChunk(events, np.array(line_numbers, np.int64))
    if open_bracket_count:
        raise ThawrecError(
            f"{report.format_location(line_number)}: the JSON array is not closed; is the file truncated?"
        )


def read_json(chunks: Iterator[JsonChunk], context: ReadContext) -> tuple[EventBatch, LineNumbers]:
    """Return the valid events in `chunks`, and the line number of each."""
    (part,) = iter_json_parts(chunks, context, None)
    return part


def iter_json_parts(
    chunks: Iterator[JsonChunk], context: ReadContext, chunks_per_part: int | None
) -> Iterator[tuple[EventBatch, LineNumbers]]:
    """Yield the result of `read_json` for each `chunks_per_part` of `chunks`."""
    if (first_chunk := next((chunk for chunk in chunks if chunk.events), None)) is None:
        yield EventBatch(), np.empty(0, np.int64)
        return
    parse_events = _create_parse_function(first_chunk, context)
    for part in split_parts(chain([first_chunk], chunks), chunks_per_part):
        yield _parse_chunks(part, parse_events, context)


def _parse_chunks(
    chunks: Iterator[JsonChunk], parse_events: _ParseFunction, context: ReadContext
) -> tuple[EventBatch, LineNumbers]:
    report, spec = context.report, context.report.spec
    # As Arrow strings, the ids of feedback and links take a sixth of the memory.
    id_parts: dict[tuple[str, str], list[pa.StringArray]] = defaultdict(list)
    batches, accepted_lines, ignored_count = [], [], 0
    for events, line_numbers in chunks:
        batch, failures, accepted_rows, chunk_ignored_count = parse_events(
            events, np.full(len(events), MISSING_TIMESTAMP)
        )
        ignored_count += chunk_ignored_count
        for attribute, columns in batch.get_timed_columns().items():
            for name in spec.key_fields:
                id_parts[attribute, name].append(pa.array(getattr(columns, name), pa.string()))
                setattr(columns, name, [])
        batches.append(batch)
        accepted_lines.append(line_numbers[accepted_rows])
        for row, failure in failures.items():
            if not events[row].lstrip().startswith((b"#", b"//", b"```")):
                reason = failure.reason.replace(TIMESTAMP_REQUIREMENT, context.timestamp_parser.requirement)
                report.reject_lines(failure._replace(reason=reason), line_numbers[row : row + 1])
    if ignored_count:
        report.notes.append(f"{ignored_count:,} records were not selected, or have an empty array")
    batch = EventBatch.join(batches)
    for (attribute, name), parts in id_parts.items():
        setattr(getattr(batch, attribute), name, encode_ids(parts))
    return batch, np.concatenate(accepted_lines)


def _create_parse_function(first_chunk: JsonChunk, context: ReadContext) -> _ParseFunction:
    """Return the function that parses JSON texts, given their default timestamps."""
    if context.has_routes:
        group, mapping = context.route_group, context.settings.mapping
        return RoutedParser(group, mapping, lambda _, route_mapping: context.create_parser(route_mapping)).route_lines
    parser = context.create_parser(_inspect_keys(first_chunk, context))

    def parse_events(events: list[bytes], default_ts: NDArray[np.int64]) -> RoutedEvents:
        batch, failures = parser.parse(events, default_ts)
        return RoutedEvents(batch, failures, np.delete(np.arange(len(events)), list(failures)), 0)

    return parse_events


def _inspect_keys(chunk: JsonChunk, context: ReadContext) -> FieldMapping:
    """Check and report the keys of the first events as those of a header. Return the mapping to parse with."""
    report, mapping = context.report, context.settings.mapping
    sample: dict[str, list[str]] = {}
    for text in chunk.events[:SAMPLE_LINE_COUNT]:
        with suppress(ValueError):
            if isinstance(event := from_json(text), dict):
                for key, value in event.items():
                    sample.setdefault(key, []).append(str(value)[:40])
    keys = list(sample)[:MAX_COLUMNS]
    location = report.format_location(chunk.line_numbers[0])
    check_rating_column(report.event_type, {key: sample[key] for key in keys}, context.settings, location)

    mapped_sources = mapping.sources.get(report.event_type, {})
    matched_keys = {
        name: [keys[index] for index in indices]
        for name, indices in match_columns(report.event_type, keys, context.settings).items()
    }
    sources = {name: field_keys for name, field_keys in matched_keys.items() if field_keys != [name]} | mapped_sources
    report.sources = {name: " or ".join(field_keys) for name, field_keys in sources.items()}
    used_keys = {key.split(".")[0] for field_keys in (matched_keys | mapped_sources).values() for key in field_keys}
    used_keys |= mapping.deleted_if.get(report.event_type, {}).keys()
    if not report.spec.infers_attributes and (unused_keys := [key for key in keys if key not in used_keys]):
        report.notes.append("not used: " + ", ".join(unused_keys))
    # The parser resolves aliases itself. It must be told of the names that count only in files, such as `plays`.
    if file_sources := {name: names for name, names in sources.items() if not all(map(report.spec.match_alias, names))}:
        return replace(mapping, sources={report.event_type: file_sources | mapped_sources})
    return mapping
