"""Resolution of the JSON keys that hold each field: mapped paths, the field's own name, and its aliases."""

from collections.abc import Callable, Set
from typing import NamedTuple

from ..events.event_types import EVENT_SPECS
from ..events.field_mapping import ATTRIBUTE_PREFIX, ATTRIBUTES_FIELD, NO_SOURCE, FieldMapping
from ..settings import EventType

type JsonPath = tuple[str, ...]


class ResolvedSources(NamedTuple):
    """The sources of each field among the keys of some events.

    The role of a key does not depend on the other keys, so an event is read the same way in any batch.

    Attributes:
        paths: The mapped paths and the own name of each field, in order of precedence.
        aliases: The keys that are aliases of each field, in order of precedence. They rank below `paths`.
        attribute_keys: The keys that are read as attributes of an event without `attributes`.
    """

    paths: dict[str, list[JsonPath]]
    aliases: dict[str, list[str]]
    attribute_keys: set[str]


class SourceResolver:
    """Finds the sources of one event type's fields.

    Args:
        event_type: The type of the events.
        mapping: The explicit sources. A mapped field has no aliases.
        is_attribute: Whether a key that belongs to no field is an attribute.
    """

    def __init__(self, event_type: EventType, mapping: FieldMapping, is_attribute: Callable[[str], bool]) -> None:
        self._spec = spec = EVENT_SPECS[event_type]
        self._mapped_sources = mapped = mapping.sources.get(event_type, {})
        mapped_keys = {path[0] for sources in mapped.values() for source in sources for path in to_paths(source)}
        own_names = {name for name, field in spec.fields.items() if field.is_in_schema} | mapped.keys()
        self._paths: dict[str, list[JsonPath]] = {}
        for name in spec.fields | mapped:
            sources = mapped.get(name, [])
            self._paths[name] = [path for source in sources if source != NO_SOURCE for path in to_paths(source)]
            # A mapped field keeps its own name, so that one topic can also carry what `produce` and `Producer` send.
            if name in own_names and not (sources and (name in mapped_keys or NO_SOURCE in sources)):
                self._paths[name].append((name,))
        self._reserved_keys = own_names | mapped_keys
        self._deletion_keys = mapping.deleted_if.get(event_type, {}).keys()
        has_mapped_attributes = any(name == ATTRIBUTES_FIELD or name.startswith(ATTRIBUTE_PREFIX) for name in mapped)
        self._is_attribute = is_attribute if spec.infers_attributes and not has_mapped_attributes else None

    def resolve(self, keys: Set[str]) -> ResolvedSources:
        """Return the sources among `keys`, the top-level keys of some events."""
        resolved = ResolvedSources({}, {}, set())
        for name, paths in self._paths.items():
            for path in paths:
                if path[0] in keys:
                    resolved.paths.setdefault(name, []).append(path)
        matches = []
        for key in keys - self._reserved_keys:
            if match := self._spec.match_alias(key):
                matches.append((match, key))
            elif self._is_attribute and key not in self._deletion_keys and self._is_attribute(key):
                resolved.attribute_keys.add(key)
        for match, key in sorted(matches):
            if match.field_name not in self._mapped_sources:
                resolved.aliases.setdefault(match.field_name, []).append(key)
        return resolved


def to_paths(source: str) -> list[JsonPath]:
    """Return the readings of `source`: a dotted path, then a key that itself contains the dots."""
    return list(dict.fromkeys([tuple(source.split(".")), (source,)]))
