"""Routes, each of which reads events of one type from the records of a topic or file, and the rules of their flags."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from ..settings import EVENT_TYPES, EventType

NULL_VALUE = "null"
"""In `--select` and `--ignore`, the value that matches a source that is null or absent."""

_ROUTE_PATTERN = re.compile(r"(?P<name>[\w-]+)=(?P<event_type>\w+)(:(?P<topic>[A-Za-z0-9._-]{1,249}))?")


@dataclass
class RouteRules:
    """How one route reads a record.

    Attributes:
        sources: The sources of each mapped field, in order of precedence.
        constants: The text of each field that has no value in its `sources`.
        deleted_if: The values of a source that mark a deletion.
        selected: The values that a source must have.
        ignored: The values that a source must not have.
        array_path: The path of the array that gives one event per element.
    """

    sources: dict[str, list[str]] = field(default_factory=dict)
    constants: dict[str, str] = field(default_factory=dict)
    deleted_if: dict[str, set[str]] = field(default_factory=dict)
    selected: dict[str, set[str]] = field(default_factory=dict)
    ignored: dict[str, set[str]] = field(default_factory=dict)
    array_path: str | None = None

    def inherit_from(self, base: RouteRules) -> RouteRules:
        """Return these rules, and those of `base` for the fields and sources that they do not name."""
        mapped_fields = self.sources.keys() | self.constants.keys()
        return RouteRules(
            {name: sources for name, sources in base.sources.items() if name not in mapped_fields} | self.sources,
            {name: text for name, text in base.constants.items() if name not in mapped_fields} | self.constants,
            base.deleted_if | self.deleted_if,
            base.selected | self.selected,
            base.ignored | self.ignored,
            self.array_path or base.array_path,
        )


class Route(NamedTuple):
    """Without a `topic`, a route reads the topic or file of `event_type`. A default route is named after its type."""

    name: str
    event_type: EventType
    topic: str | None
    rules: RouteRules

    @property
    def is_default(self) -> bool:
        return self.name == self.event_type

    @property
    def is_plain(self) -> bool:
        """Whether `FieldMapping` alone describes this route."""
        rules = self.rules
        return self.is_default and not (rules.constants or rules.selected or rules.ignored or rules.array_path)


class RouteGroup(NamedTuple):
    """The routes that read one topic or file.

    Attributes:
        routes: At least one route.
        own_type: The event type whose topic or file this is, or None for a topic that only `--route` names.
    """

    routes: list[Route]
    own_type: EventType | None

    @property
    def tombstone_type(self) -> EventType | None:
        """The type of event that a null record deletes, or None if the key could name several."""
        first_type, *other_types = {route.event_type for route in self.routes}
        return self.own_type or (None if other_types else first_type)


def parse_routes(declarations: Iterable[str]) -> dict[str, Route]:
    """Return the default routes and the `--route` `declarations` by name, without rules. Raise `ValueError`."""
    routes: dict[str, Route] = {name: Route(name, name, None, RouteRules()) for name in EVENT_TYPES}
    for declaration in declarations:
        match = _ROUTE_PATTERN.fullmatch(declaration)
        if not match or match["event_type"] not in EVENT_TYPES:
            raise ValueError(
                f"--route {declaration!r}: expected NAME=KIND[:TOPIC], as in orders=interactions:shop.orders, "
                f"where KIND is one of {', '.join(EVENT_TYPES)}"
            )
        if (name := match["name"]) in routes:
            raise ValueError(f"--route {declaration!r}: {name} is already the name of a route or an event type")
        routes[name] = Route(name, routes[match["event_type"]].event_type, match["topic"], RouteRules())
    return routes


def group_own_routes(routes: Sequence[Route], event_type: EventType, topic: str | None = None) -> RouteGroup:
    """Return the routes that read the file of `event_type`, or its `topic`. A named route replaces the default one."""
    own_routes = [route for route in routes if route.event_type == event_type and route.topic in (None, topic)]
    other_routes = [route for route in routes if route.event_type != event_type and topic and route.topic == topic]
    return RouteGroup(
        ([route for route in own_routes if not route.is_default] or own_routes) + other_routes, event_type
    )


def group_routes_by_topic(routes: Sequence[Route], own_topics: Mapping[EventType, str]) -> dict[str, RouteGroup]:
    """Return the routes of each topic that needs more than a `FieldMapping`, given each event type's own topic."""
    groups = {topic: group_own_routes(routes, event_type, topic) for event_type, topic in own_topics.items()}
    for route in routes:
        if route.topic and route.topic not in own_topics.values():
            groups.setdefault(route.topic, RouteGroup([], None)).routes.append(route)
    return {topic: group for topic, group in groups.items() if not all(route.is_plain for route in group.routes)}
