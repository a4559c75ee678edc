"""The messages for events that were rejected for lack of a setting. A start with that setting repairs them."""

from ...stream.errors import ThawrecError
from ...stream.events.validation import NO_SCALE
from ...stream.kafka.offsets import Offsets, format_partition
from ...stream.registry.wire_format import REGISTRY_REQUIRED
from ..processing.repair_state import RejectionIndex


class MissingScaleError(ThawrecError):
    """Kafka has ratings from `first_offsets` on, and the service has no scale."""

    def __init__(self, first_offsets: Offsets) -> None:
        super().__init__(f"{_format_scale_cause(first_offsets)}, so the rating scale is required, as in --scale 1 5")


def validate_scale_is_unneeded(rejections: RejectionIndex) -> None:
    """Raise `MissingScaleError` if `rejections` has ratings that need a scale."""
    if first_offsets := rejections.get_first_offsets([NO_SCALE.code]):
        raise MissingScaleError(first_offsets)


def format_scale_problem(first_offsets: Offsets) -> str:
    """Return the status problem for the ratings without a scale from `first_offsets` on."""
    cause = _format_scale_cause(first_offsets)
    return f"{cause} that are not applied; restart with --scale LOW HIGH, which reads them again"


def format_registry_problem(first_offsets: Offsets) -> str:
    """Return the status problem for the records in the registry's wire format from `first_offsets` on."""
    partition, offset = min(first_offsets.items())
    return (
        f"offset {offset} of {format_partition(partition)} was not applied: {REGISTRY_REQUIRED.reason}. "
        "The skipped records are then read again"
    )


def _format_scale_cause(first_offsets: Offsets) -> str:
    (topic, partition), offset = min(first_offsets.items())
    return f"topic {topic} has ratings (partition {partition}, offset {offset})"
