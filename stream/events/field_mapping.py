"""Settings that say where event fields are found in topics and files with a custom layout."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, Self

from pydantic import ConfigDict, Field, model_validator

from ..setting_types import ShellArgumentList
from ..settings import EventType, Settings
from .interaction_types import (
    DEFAULT_INTERACTION_WEIGHTS,
    RATING_TYPES,
    InteractionTypeSettings,
    normalize_interaction_type,
)
from .limits import MAX_EMBEDDING_SIZE
from .routes import Route, parse_routes
lazy from .event_types import EVENT_SPECS  # `--help` does not need it

NullRecords = Literal["erase", "reject", "ignore", "delete"]

ATTRIBUTES_FIELD = "attributes"
ATTRIBUTE_PREFIX = "attributes."
"""The prefix of a mapped field that is a single attribute."""
NO_SOURCE = "-"
"""The source that disables a field, so that no column or alias is read for it."""


@dataclass(frozen=True)
class FieldMapping:
    """Where fields are found. A source is a dotted path into a JSON event, or the name or number of a column.

    Attributes:
        sources: The sources of each mapped field, by event type. The first that is not null is used.
        deleted_if: The values of a source that mark a deletion, by event type.
        directed: Whether a link without `mutual` is one-way.
        null_records: The effect of a Kafka record with a null value.
        interaction_weights: The weight of each known interaction type, or None for an ignored type.
        embedding_size: The length of every item's `embedding`. If None, a parser takes it from its first embeddings.
    """

    sources: dict[EventType, dict[str, list[str]]] = field(default_factory=dict)
    deleted_if: dict[EventType, dict[str, set[str]]] = field(default_factory=dict)
    directed: bool = False
    null_records: NullRecords = "erase"
    interaction_weights: Mapping[str, float | None] = field(default_factory=DEFAULT_INTERACTION_WEIGHTS.copy)
    embedding_size: int | None = None


class MappingSettings(InteractionTypeSettings, Settings):
    model_config = ConfigDict(title="custom event schemas")

    map: ShellArgumentList = Field(
        [],
        description="the column or JSON path of a field, as in ratings.item=book.isbn, or a constant, as in "
        "interactions.type:=view; may be repeated",
        json_schema_extra={"metavar": "KIND.FIELD=SOURCE"},
    )
    deleted_if: ShellArgumentList = Field(
        [],
        description="a value that marks a deletion, as in ratings.status=removed; may be repeated",
        json_schema_extra={"metavar": "KIND.SOURCE=VALUE"},
    )
    select: ShellArgumentList = Field(
        [],
        description="read only the JSON records with a value, as in interactions.type=track; may be repeated",
        json_schema_extra={"metavar": "KIND.SOURCE=VALUE"},
    )
    ignore: ShellArgumentList = Field(
        [],
        description="skip the JSON records with a value, as in interactions.is_bot=true; may be repeated",
        json_schema_extra={"metavar": "KIND.SOURCE=VALUE"},
    )
    explode: ShellArgumentList = Field(
        [],
        description="a JSON array that gives one event per element, as in interactions=products; may be repeated",
        json_schema_extra={"metavar": "KIND=SOURCE"},
    )
    route: ShellArgumentList = Field(
        [],
        description="a named reader of a topic, as in orders=interactions:shop.orders; the flags above accept its NAME "
        "as KIND; may be repeated",
        json_schema_extra={"metavar": "NAME=KIND[:TOPIC]"},
    )
    directed: bool = Field(False, description="a link without a 'mutual' field is one-way: user follows friend")
    null_records: NullRecords = Field(
        "erase",
        description="the effect of a Kafka record with a null value; 'delete' deletes what its key names, and 'erase' "
        "does so on the users topic only",
    )
    embedding_size: int | None = Field(
        None,
        ge=1,
        le=MAX_EMBEDDING_SIZE,
        description="the length of an item's embedding; by default, that of the first",
    )

    @property
    def mapping(self) -> FieldMapping:
        """The sources and deletion values of the default routes, and the settings that all routes share."""
        rules = {route.event_type: route.rules for route in self.routes if route.is_default}
        return FieldMapping(
            {event_type: type_rules.sources for event_type, type_rules in rules.items() if type_rules.sources},
            {event_type: type_rules.deleted_if for event_type, type_rules in rules.items() if type_rules.deleted_if},
            self.directed,
            self.null_records,
            self.interaction_weights,
            self.embedding_size,
        )

    @property
    def routes(self) -> list[Route]:
        """The default route of each event type, then those of `--route`, each with the rules that it inherits."""
        routes = parse_routes(self.route)
        for rule in self.map:
            self._add_map_rule(rule, routes)
        for rule in self.deleted_if:
            route, source, value = _parse_rule(rule, routes, "--deleted-if", "ratings.status=removed")
            route.rules.deleted_if.setdefault(source, set()).update(_get_value_variants(value))
        for rule in self.select:
            route, source, value = _parse_rule(rule, routes, "--select", "interactions.type=track")
            route.rules.selected.setdefault(source, set()).update(_get_value_variants(value))
        for rule in self.ignore:
            route, source, value = _parse_rule(rule, routes, "--ignore", "interactions.is_bot=true")
            route.rules.ignored.setdefault(source, set()).update(_get_value_variants(value))
        for rule in self.explode:
            name, _, path = rule.partition("=")
            if name not in routes or not path:
                raise _create_syntax_error(rule, routes, "--explode", "interactions=products")
            if routes[name].rules.array_path not in (None, path):
                raise ValueError(f"--explode {rule!r}: {name} already has an array; add a --route for another")
            routes[name].rules.array_path = path
        return [
            route._replace(rules=route.rules.inherit_from(routes[route.event_type].rules)) for route in routes.values()
        ]

    @model_validator(mode="after")
    def _validate_mapping(self) -> Self:
        _ = self.routes
        return self

    def _add_map_rule(self, rule: str, routes: dict[str, Route]) -> None:
        route, name, source = _parse_rule(rule, routes, "--map", "ratings.item=book.isbn")
        fields = EVENT_SPECS[route.event_type].fields
        if name in fields or (ATTRIBUTES_FIELD in fields and name.startswith(ATTRIBUTE_PREFIX)):
            route.rules.sources.setdefault(name, []).append(source)
            return
        if (name := name.removesuffix(":")) not in fields:
            raise ValueError(f"--map {rule!r}: the fields of {route.event_type} are {', '.join(fields)}")
        if route.rules.constants.setdefault(name, source) != source:
            raise ValueError(f"--map {rule!r}: {route.name}.{name} already has a constant")
        known_types = RATING_TYPES.union(self.interaction_weights)
        if name == "type" and normalize_interaction_type(source) not in known_types:
            raise ValueError(
                f"--map {rule!r}: expected one of {', '.join(sorted(known_types))}, or a type from --interaction-type"
            )


def _parse_rule(rule: str, routes: dict[str, Route], flag: str, example: str) -> tuple[Route, str, str]:
    """Split `rule`, of the form `ROUTE.NAME=VALUE`. `flag` and `example` appear in the `ValueError` for a bad rule."""
    target, _, value = rule.partition("=")
    route_name, _, name = target.partition(".")
    if route_name not in routes or not name or not value:
        raise _create_syntax_error(rule, routes, flag, example)
    return routes[route_name], name, value


def _create_syntax_error(rule: str, routes: dict[str, Route], flag: str, example: str) -> ValueError:
    return ValueError(f"{flag} {rule!r}: write it like {example}, starting with one of {', '.join(routes)}")


def _get_value_variants(value: str) -> set[str]:
    if value.lower() in ("true", "false"):
        return {value.lower(), value.title(), value.upper()}
    return {value, f"{value}.0"} if value.removeprefix("-").isdecimal() else {value}
