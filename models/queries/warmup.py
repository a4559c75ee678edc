"""Reaches every kernel of the query paths, so that no request waits for one to load."""

from ...stream.queries.list_request import LIST_NAMES, MAX_K, ListRequest
from .executor import QueryExecutor


def run_sample_requests(executor: QueryExecutor, user_id: str, item_id: str) -> None:
    """Run each kind of request for a known `user_id` and a known `item_id`, and discard the results."""
    requests = [
        ListRequest("user", user_id, MAX_K, filter=["-attribute:value"]),
        ListRequest("user", user_id, seed=[item_id]),
        ListRequest("user", user_id, candidate=[item_id]),
        ListRequest("similar", item_id),
        *(ListRequest("named", name) for name in LIST_NAMES),
    ]
    for _ in executor.execute_requests(requests):
        pass
