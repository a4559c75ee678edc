"""Detection of ids that were damaged on export, which would merge distinct items or split one in two."""

import re
from collections.abc import Collection, Sequence

from ..errors import ThawrecError
from ..events.batch import EventBatch
from ..events.id_columns import DictionaryIdColumn
from .load_report import LoadReport

_REMEDY = "Export the ids again as text, or give --skip-id-checks if they are correct"
# Spreadsheets show a number of 12 or more digits in scientific notation, and store only 15 significant digits.
_SCIENTIFIC_NOTATION = re.compile(r"[1-9](?:[.,]([0-9]+))?[eE]\+(1[1-9]|[2-9][0-9])")
_ZERO_PADDED = re.compile(r"[1-9][0-9]{14}0+")
_MIN_ZERO_PADDED_COUNT = 5


def get_distinct_ids(batch: EventBatch, report: LoadReport, field_name: str) -> Collection[str]:
    """Return the distinct values of the key field `field_name` in `batch`, which holds the file of `report`."""
    events = getattr(batch, report.spec.batch_attribute) or []
    if isinstance(events, Sequence):
        return dict.fromkeys(event.id for event in events if event.fields is not None)
    ids: DictionaryIdColumn = getattr(events, field_name)
    return list(ids.names)


def check_rounded_ids(ids: Collection[str], field_name: str, report: LoadReport) -> None:
    """Raise `ThawrecError` if a spreadsheet has rounded some of the distinct `ids`."""
    matches = filter(None, map(_SCIENTIFIC_NOTATION.fullmatch, (text for text in ids if "+" in text)))
    example = next((match[0] for match in matches if len(match[1] or "") < int(match[2])), None)
    if len(ids) >= _MIN_ZERO_PADDED_COUNT and all(map(_ZERO_PADDED.fullmatch, ids)):
        example = next(iter(ids))
    if example:
        raise ThawrecError(
            f"{report.path}: a spreadsheet has rounded {field_name} ids such as {example!r}, so distinct ids "
            f"would be merged. {_REMEDY}"
        )


def check_matching_ids(
    field_name: str, files: tuple[tuple[LoadReport, Collection[str]], ...], *, must_overlap: bool
) -> None:
    """Raise `ThawrecError` if two files spell the same ids differently.

    Args:
        field_name: The key field that the files share.
        files: The report and the distinct ids of each of the two files.
        must_overlap: Whether files with no id in common are an error, even without an evident cause.
    """
    (left_report, left_ids), (right_report, right_ids) = files
    shared_ids = set(left_ids).intersection(right_ids)
    left_only, right_only = ([text for text in ids if text not in shared_ids] for ids in (left_ids, right_ids))
    if not left_only or not right_only:
        return
    right_by_digits = {text.lstrip("0"): text for text in right_only}
    pairs = [(text, right_by_digits[digits]) for text in left_only if (digits := text.lstrip("0")) in right_by_digits]
    if len(pairs) * 2 > min(len(left_only), len(right_only)):
        examples, cause = pairs[0], " One of the files has lost its leading zeros."
    elif must_overlap and not shared_ids:
        examples, cause = (left_only[0], right_only[0]), ""
    else:
        return
    extent = f"{len(pairs):,} {field_name} ids do not match" if shared_ids else f"no {field_name} id matches"
    raise ThawrecError(
        f"{extent} between {left_report.path} (such as {examples[0]!r}) and {right_report.path} "
        f"(such as {examples[1]!r}).{cause} If the ids are in another column, give "
        f"--map {right_report.event_type}.{field_name}=COLUMN. {_REMEDY}"
    )
