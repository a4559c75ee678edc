"""The table of event types. It drives the JSON and Arrow parsers, the file readers, `--map` and `thawrec schema`."""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from ..settings import EventType
from .column_builders import ColumnBuilder, build_interactions, build_items, build_links, build_ratings, build_users
from .field_types import (
    ATTRIBUTES,
    BOOLEAN,
    CATEGORIES,
    DESCRIPTION,
    EMBEDDING,
    FILTER,
    ID,
    INTERACTION_TYPE,
    ITEM_ATTRIBUTES,
    NUMBER,
    OPTIONAL_ID,
    TIMESTAMP,
    TITLE,
    VECTOR,
    FieldType,
)

_MAX_ALIAS_CHARS = 64


@dataclass(frozen=True)
class FieldSpec:
    """One field of an event type.

    Attributes:
        type: Validates and converts the field's values.
        aliases: Regular expressions for other names of the field, in order of precedence. They match the result of
            `normalize_name`, with or without the suffix "id".
        required_unless: If not empty, an event needs either this field or one of these.
        is_profile_field: Whether the value is stored in `ProfileEvent.fields`.
        is_in_schema: False for a field that only exports use. Its own name is treated like an alias.
        ignores_invalid_values: Whether an invalid value counts as missing, so that the event is still accepted.
    """

    type: FieldType
    aliases: tuple[str, ...] = ()
    required_unless: tuple[str, ...] = ()
    is_profile_field: bool = False
    is_in_schema: bool = True
    ignores_invalid_values: bool = False


class AliasMatch(NamedTuple):
    rank: int  # lower takes precedence
    field_name: str


@dataclass(frozen=True)
class EventSpec:
    """One type of event.

    Attributes:
        title: The title of its JSON Schema, which is public.
        description: The description of its JSON Schema.
        key_fields: The ids that identify what an event is about.
        fields: All fields, by their JSON names.
        batch_attribute: The attribute of `EventBatch` that holds these events.
        build_batch: Returns the valid events of parsed columns, and records the others in the context's validator.
        column_orders: The possible orders of columns in a file without a header. The first is the default.
        infers_attributes: Whether a column or key that belongs to no field may be an attribute without a mapping.
    """

    title: str
    description: str
    key_fields: tuple[str, ...]
    fields: dict[str, FieldSpec]
    batch_attribute: str
    build_batch: ColumnBuilder
    column_orders: tuple[tuple[str, ...], ...]
    infers_attributes: bool = False

    @cached_property
    def required_fields(self) -> tuple[str, ...]:
        return tuple(name for name, field in self.fields.items() if name in self.key_fields or field.required_unless)

    @cached_property
    def profile_fields(self) -> tuple[str, ...]:
        return tuple(name for name, field in self.fields.items() if field.is_profile_field)

    def match_alias(self, name: str) -> AliasMatch | None:
        """Return the field that a column or JSON key called `name` stands for, or None."""
        pattern, field_names = self._alias_index
        if len(name) <= _MAX_ALIAS_CHARS and (match := pattern.fullmatch(normalize_name(name))):
            rank = int(str(match.lastgroup).removeprefix("rank"))
            return AliasMatch(rank, field_names[rank])
        return None

    @cached_property
    def _alias_index(self) -> tuple[re.Pattern[str], list[str]]:
        """A pattern with one named group per alias, and the field of each group."""
        # The suffix ranks first: next to "movie_id", "movie" is the title.
        aliases = [
            (name, f"(?:{alias}){suffix}")
            for name, field in self.fields.items()
            for alias in (normalize_name(name), *field.aliases)
            for suffix in (("id", "") if field.type in (ID, CATEGORIES) else ("",))
        ]
        groups = (f"(?P<rank{rank}>{alias})" for rank, (_, alias) in enumerate(aliases))
        return re.compile("|".join(groups)), [name for name, _ in aliases]


def normalize_name(name: str) -> str:
    """Return `name` in lower case, without punctuation, spaces or a type suffix such as RecBole's `:token`."""
    return re.sub(r":(token|float)(_seq)?$|[\W_]", "", name.casefold())


_USER_ALIASES = "uid|u", "customer|member|reviewer|reader|listener|visitor|account|person|profile"
_ITEM_ALIASES = (
    "iid|i|product|movie|book|artist|track|song|game|article|anime|business|recipe|video|film|content|app|course",
    "isbn|asin|parentasin|sku",
)
_UPDATE_TIME_ALIASES = (
    "timestamp(ms|us|ns|utc)?|ts(ms|us|ns)",
    "updated(at)?|modified(at)?",
    "(last|date)(updated?|modified)(at)?|(updated?|modified)(on|time|date)",
)
_EVENT_TIME_ALIASES = (
    *_UPDATE_TIME_ALIASES[:2],
    "(unix|epoch|event|unixreview)time|datetime|epoch",
    "(rat|creat|review|watch|add)ed(at|on)?|since",
    "date",
    "time|when",
    "(rating|review|event|creation)(date|time|timestamp)",
    _UPDATE_TIME_ALIASES[2],
    "date(rated|created|added)|created?(date|time)|unixtimestamp",
)
_DELETION_FIELDS = {
    "deleted": FieldSpec(BOOLEAN, ("isdeleted",)),
    "deleted_at": FieldSpec(
        TIMESTAMP, ("(deleted?|deletion|removed)(at|on|date|time)|datedeleted",), is_in_schema=False
    ),
}

EVENT_SPECS: dict[EventType, EventSpec] = {
    "ratings": EventSpec(
        title="RatingEvent",
        description=(
            "A user rated an item. `seen` in place of `rating` only keeps it out of their list; `deleted` retracts."
        ),
        key_fields=("user", "item"),
        fields={
            "user": FieldSpec(ID, (*_USER_ALIASES, "username")),
            "item": FieldSpec(ID, _ITEM_ALIASES),
            "rating": FieldSpec(
                NUMBER,
                (
                    "(user|book|movie|star|review|my|your|own|personal)(rating|score)|ratings|ratingvalue|(user|my)?stars?"
                    "|score|overall",
                ),
                required_unless=("seen", "deleted"),
            ),
            "seen": FieldSpec(BOOLEAN),
            "ts": FieldSpec(TIMESTAMP, _EVENT_TIME_ALIASES),
            **_DELETION_FIELDS,
        },
        batch_attribute="ratings",
        build_batch=build_ratings,
        column_orders=(("user", "item", "rating", "ts"),),
    ),
    "interactions": EventSpec(
        title="InteractionEvent",
        description=(
            "A user viewed, clicked or bought an item. `deleted` retracts their interactions of that `type` with it. "
            "An event of the type `rate` is a rating; other types ignore `rating`."
        ),
        key_fields=("user", "item"),
        fields={
            "user": FieldSpec(ID, (*_USER_ALIASES, "username", "session")),
            "item": FieldSpec(ID, _ITEM_ALIASES),
            "type": FieldSpec(
                INTERACTION_TYPE,
                (
                    "(event|interaction|action|behaviou?r|activity|feedback)(type|name)",
                    "event",
                    "interaction|action|behaviou?r|activity",
                ),
            ),
            "rating": FieldSpec(NUMBER, ("ratingvalue|stars", "eventvalue", "value"), ignores_invalid_values=True),
            "ts": FieldSpec(
                TIMESTAMP, (*_EVENT_TIME_ALIASES, "(occurr|view|click|play|purchas)ed(at|on)|(order|invoice)date")
            ),
            **_DELETION_FIELDS,
        },
        batch_attribute="interactions",
        build_batch=build_interactions,
        column_orders=(("user", "item", "type", "ts"), ("user", "item", "ts")),
    ),
    "social": EventSpec(
        title="SocialEvent",
        description=(
            "Two users are friends or, where `mutual` is false, `user` follows `friend`. `deleted` ends the link."
        ),
        key_fields=("user", "friend"),
        fields={
            "user": FieldSpec(
                ID,
                (
                    "(user|person|member|node|id)(id)?[1a]|(from|source)(user|node)?|src|follower|trust[eo]r",
                    *_USER_ALIASES,
                    "username",
                ),
            ),
            "friend": FieldSpec(
                ID,
                (
                    "frienduser",
                    "(user|person|member|node|id)(id)?[2b]|(to|target)(user|node)?|dst|follow(ee|ed|ing|s)|trustee|v",
                ),
            ),
            "mutual": FieldSpec(BOOLEAN, ("ismutual",)),
            "weight": FieldSpec(NUMBER, ("trust(value)?|strength",)),
            "ts": FieldSpec(TIMESTAMP, _EVENT_TIME_ALIASES),
            **_DELETION_FIELDS,
        },
        batch_attribute="links",
        build_batch=build_links,
        column_orders=(("user", "friend", "weight", "ts"), ("user", "friend", "ts")),
    ),
    "users": EventSpec(
        title="UserEvent",
        description=(
            "What is known of a user, replacing their last such event. `deleted` erases the user. `alias` merges "
            "that id's feedback into the user's; `filter` restricts their lists. An event with only `user` and "
            "these two leaves the profile as it is."
        ),
        key_fields=("user",),
        fields={
            "user": FieldSpec(ID, (*_USER_ALIASES, "id", "username")),
            "attributes": FieldSpec(ATTRIBUTES, is_profile_field=True),
            "interests": FieldSpec(CATEGORIES, ("interest",), is_profile_field=True),
            "perception": FieldSpec(VECTOR, is_profile_field=True),
            "alias": FieldSpec(OPTIONAL_ID),
            "filter": FieldSpec(FILTER),
            "ts": FieldSpec(TIMESTAMP, _UPDATE_TIME_ALIASES),  # "date" may be a date of birth
            **_DELETION_FIELDS,
        },
        batch_attribute="users",
        build_batch=build_users,
        column_orders=(("user",),),
        infers_attributes=True,
    ),
    "items": EventSpec(
        title="ItemEvent",
        description=(
            "What is known of an item, replacing its last such event. `deleted` withdraws the item. `available` "
            "switches its stock; an event with only `item` and `available` leaves the rest as it is."
        ),
        key_fields=("item",),
        fields={
            "item": FieldSpec(ID, ("id", *_ITEM_ALIASES)),
            "title": FieldSpec(TITLE, ("(item|product|movie|book)?(name|title)",), is_profile_field=True),
            "description": FieldSpec(
                DESCRIPTION, ("overview|synopsis",), is_profile_field=True, ignores_invalid_values=True
            ),
            "categories": FieldSpec(
                CATEGORIES, ("category", "genres?", "tags?", "(category|genre|tag)names?"), is_profile_field=True
            ),
            "attributes": FieldSpec(ITEM_ATTRIBUTES, is_profile_field=True),
            "embedding": FieldSpec(EMBEDDING, is_profile_field=True),
            "available": FieldSpec(BOOLEAN),
            "ts": FieldSpec(TIMESTAMP, _UPDATE_TIME_ALIASES),  # "date" may be a release date
            **_DELETION_FIELDS,
        },
        batch_attribute="items",
        build_batch=build_items,
        column_orders=(("item", "title", "categories"), ("item", "categories")),
    ),
}
