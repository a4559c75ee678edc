"""Exclusion of identifying columns from the attributes that a users file provides without `--map`."""

import re
from collections.abc import Sequence

from ..events.attribute_names import is_demographic_name
from ..events.batch import ProfileEvent
from ..events.event_types import normalize_name
from ..events.field_mapping import ATTRIBUTE_PREFIX, ATTRIBUTES_FIELD
from .load_report import LoadReport

_IDENTIFYING_NAME = re.compile(
    r"(first|last|given|family|middle|maiden|full|real|legal|display|screen|nick|sur|fore|vor|nach|user|customer|member"
    r"|client|contact|account|person|billing|shipping|login|f|l)?name|first|last|login|nom|pr[eé]nom"
    r"|nombre|apellidos?"
    r"|.*(email|password|passwd|passport|address(line)?[0-9]?|phone(number|no|[0-9])?|(card|account|license)(number|no)).*"
    r"|(birth(day|date)|dateofbirth|born)|(mobile|cell|fax)(number|no)?|(device|session|national|tax|advertising)id"
)
_IDENTIFYING_WORD = re.compile(
    r"mail|tel|street|addr|ip|ipv[46]|ssn|iban|dob|lat|latitude|lon|lng|longitude|token|secret|hash|salt|handle|nick"
    r"|avatar|photo|url|website|uuid|guid|imei|idfa|cookie"
)
_METADATA_WORD = re.compile(r"is|has|verified|confirmed|opt|optin|subscribed|consent|type|domain|brand|model|os")
_WORD = re.compile(r"[A-Z]?[a-z]+[0-9]*|[A-Z]+(?![a-z])")
_CONTACT_VALUE = re.compile(
    r"[^\s@]@[^\s@]+\.[^\W\d]{2}"  # an e-mail address
    r"|^([0-9]{1,3}\.){3}[0-9]{1,3}$"  # an IPv4 address
    r"|^\+[0-9][0-9 ()-]{7,}$|^\(?[0-9]{3}\)?[ .-][0-9]{2,3}[ .-][0-9]{4}$"  # a phone or social security number
)
_MIN_ROWS_FOR_UNIQUENESS = 50
_MIN_DISTINCT_FRACTION = 0.95


class AttributeFilter:
    """Decides which unmapped columns of one file are attributes: first by name, then by their values."""

    def __init__(self) -> None:
        self._is_accepted: dict[str, bool] = {}

    def accept_name(self, name: str) -> bool:
        """Return whether the column `name` may be an attribute, and remember the answer for `remove_identifying`."""
        if name not in self._is_accepted:
            self._is_accepted[name] = not _is_identifying_name(name)
        return self._is_accepted[name]

    def remove_identifying(self, events: Sequence[ProfileEvent], report: LoadReport) -> None:
        """Delete the accepted attributes whose values identify users from `events`, and report all exclusions."""
        if not self._is_accepted:
            return
        profiles = {event.id: event.fields for event in events if event.fields}
        values: dict[str, list[str]] = {name: [] for name, is_accepted in self._is_accepted.items() if is_accepted}
        for fields in profiles.values():
            for name, value in fields.get(ATTRIBUTES_FIELD, {}).items():
                if name in values:
                    values[name].append(value)
        excluded_names = {name for name in values if _has_identifying_values(name, values[name])}
        for fields in filter(None, (event.fields for event in events)) if excluded_names else ():
            attributes = fields.pop(ATTRIBUTES_FIELD, {})
            if retained := {name: value for name, value in attributes.items() if name not in excluded_names}:
                fields[ATTRIBUTES_FIELD] = retained
        excluded_names |= self._is_accepted.keys() - values.keys()
        for name in sorted(self._is_accepted):
            if name in excluded_names:
                report.sources.pop(ATTRIBUTE_PREFIX + name, None)
            elif values[name]:
                report.sources.setdefault(ATTRIBUTE_PREFIX + name, name)
        if excluded_names:
            report.notes.append(
                f"left out as identifying: {', '.join(sorted(excluded_names))}; to choose the attributes, "
                f"give --map {report.event_type}.{ATTRIBUTE_PREFIX}NAME=COLUMN for each"
            )


def _is_identifying_name(name: str) -> bool:
    words = {word.lower() for word in _WORD.findall(name)}
    if any(map(_METADATA_WORD.fullmatch, words)) or is_demographic_name(name.replace(".", "_").rpartition("_")[2]):
        return False  # such as "email_verified" or "address_country"
    return bool(_IDENTIFYING_NAME.fullmatch(normalize_name(name)[:100])) or any(map(_IDENTIFYING_WORD.fullmatch, words))


def _has_identifying_values(name: str, values: list[str]) -> bool:
    """Return whether `values` include contact details, or are text that differs for nearly every user."""
    distinct_values = set(values)
    if any(map(_CONTACT_VALUE.search, distinct_values)):
        return True
    if not values or is_demographic_name(name) or len(distinct_values) < _MIN_DISTINCT_FRACTION * len(values):
        return False
    if len(values) >= _MIN_ROWS_FOR_UNIQUENESS:
        return sum(any(map(str.isalpha, value)) or len(value) >= 9 for value in values) * 2 > len(values)
    # In a small file any column may be unique, so only one that has no header and reads like full names is excluded.
    return name.startswith("column ") and all(" " in value and value.istitle() for value in values)
