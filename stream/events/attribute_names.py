"""Classification of the names of user attributes."""

import re

from .event_types import normalize_name

_DEMOGRAPHIC = re.compile(
    r"(user)?(age(group|range|band|bracket)?|gender|sex|occupation|profession|education|birthyear|yearofbirth"
    r"|(country|region|state|city|language)(code|name)?|location|locale|segment)"
)


def is_demographic_name(name: str) -> bool:
    """Return whether `name` is a common name of a coarse user attribute, such as `age` or `country`."""
    return bool(_DEMOGRAPHIC.fullmatch(normalize_name(name)))
