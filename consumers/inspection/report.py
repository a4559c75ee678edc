"""Answers an `InspectionRequest`, in a running consumer or from a checkpoint."""

from ...stream.queries.inspection_request import InspectionRequest
from ..processing.engine import RecommenderEngine
from .explanation import explain_list
from .user_inspector import JsonObject, UserInspector

MAX_LIVE_ROW_COUNT = 5_000
"""A consumer returns this many rows of each table, because the processing loop waits while it builds them."""


def create_report(
    engine: RecommenderEngine, request: InspectionRequest, max_row_count: int | None = None
) -> JsonObject:
    """Return the user's data, the `evidence` for each published item, and the `explanation`."""
    inspector = UserInspector(engine, request.key, max_row_count)
    return inspector.get_user_data() | {
        "evidence": inspector.count_likes(request.published_items),
        "explanation": explain_list(engine, request, request.why_not),
    }
