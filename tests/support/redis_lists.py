"""Build, write and scan lists in tests of the Redis writer and readers."""

import json


def make_payload(*items):
    columns = {
        "items": items,
        "scores": [-rank for rank in range(len(items))],
        "reasons": [f"r-{item}" for item in items],
    }
    return json.dumps(columns | {"model": 1, "as_of": 1.0, "at": 2.0}).encode()


def write_token_lists(writer, user_ids, token):
    """Write each user a list whose only item is `token`. Return the rejected ids."""
    return list(writer.write_lists(user_ids, [make_payload(str(token))] * len(user_ids), token))


def scan_user_ids(writer):
    return {user for batch in writer.scan_list_ids() for user in batch}
