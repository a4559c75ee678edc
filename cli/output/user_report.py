"""Prints the report of `inspect` as tables."""

import json
from collections import Counter
from collections.abc import Sequence
from functools import partial
from typing import Any

from .console import print_line, print_table
from .formatting import format_age, format_timestamp

type JsonObject = dict[str, Any]

_MAX_NAMED_FRIENDS = 3


def print_user_report(report: JsonObject, max_rows: int) -> None:
    """Print `report`, the document of `inspect --json`, with at most `max_rows` rows in each table of events."""
    user_id, recommendations = report["user"], report["list"]
    if is_live := report["source"] == "service":
        print_line("From the running service.")
    else:
        checkpoint_age = format_age(report["checkpoint_at"])
        print_line(f"From {report['checkpoint']}, written {checkpoint_age}. Later events are not shown.")
    if report["erased_at"] is not None:
        print_line(f"{user_id} was erased as of {format_timestamp(report['erased_at'])}.")
    if report["known"]:
        _print_user_data(report, max_rows)
    elif report["erased_at"] is not None:
        print_line("Only that timestamp and a hash of the ID are stored, so that late events can be discarded.")
    else:
        print_line(f"The {report['source']} has no data about {user_id}.")
    if not recommendations:
        print_line(report["redis_error"] or "Redis has no list for this user, and no default list.")
        return
    if not is_live and not report["known"] and not recommendations["fallback"]:
        print_line("Redis has a list for this user. If the user is new, try again after the next checkpoint.")
    _print_recommendations(recommendations)


def _print_user_data(report: JsonObject, max_rows: int) -> None:
    print_line(f"{report['user']} is {'cold' if report['cold'] else 'warm'}.")
    if account_id := report["alias_of"]:
        print_line(f"{report['user']} is an alias of {account_id}, whose list reflects the feedback below.")
    print_line(f"cluster: {report['cluster'] or 'none; only users who were warm at the last rebuild have one'}")
    cluster_counts = Counter(
        link["cluster"] for link in report["follows"] if link["cluster"] and link["weight"] is not None
    )
    if cluster_counts:
        counts = ", ".join(f"{count:,} in cluster {cluster}" for cluster, count in cluster_counts.most_common())
        print_line(f"friends' clusters: {counts}")
    for field_name, value in (report["profile"] or {}).items():
        if field_name == "ts":
            print_line(f"profile sent: {format_timestamp(value)}")
        else:
            print_line(f"{field_name}: {json.dumps(value, ensure_ascii=False)}")
    if stored_filter := report["filter"]:
        terms = ", ".join(stored_filter["terms"]) or "removed"
        print_line(f"filter: {terms} (sent {format_timestamp(stored_filter['ts'])})")
    if any(report["factors"]):
        *factors, bias = report["factors"]
        print_line(f"factors: {' '.join(f'{factor:.2f}' for factor in factors)}, with a bias of {bias:+.2f}")
    print_line("")
    print_events = partial(_print_events, row_counts=report["row_counts"], max_rows=max_rows)
    sender_columns = ["sent_by"] if report["aliases"] else []
    print_events("Ratings", report["ratings"], ["item", "title", "rating", *sender_columns])
    print_events("Seen", report["seen"], ["item", "title", *sender_columns])
    interactions = [
        event | {"type": f"{event['type']} (deleted)"} if event["deleted"] else event
        for event in report["interactions"]
    ]
    print_events("Interactions", interactions, ["item", "title", "type", *sender_columns])
    print_events("Aliases", report["aliases"], ["alias", "merged"])
    print_events("Follows", report["follows"], ["user", "weight", "cluster"])
    print_events("Followers", report["followers"], ["user", "weight", "cluster"])


def _print_events(
    title: str, events: list[JsonObject], columns: Sequence[str], row_counts: dict[str, int], max_rows: int
) -> None:
    if not events:
        print_line(f"{title}: none")
        return
    rows = [
        [*(_format_cell(event[column], column) for column in columns), format_timestamp(event["ts"])]
        for event in events[:max_rows]
    ]
    total_count = row_counts.get(title.lower(), len(events))
    row_count = f"the newest {len(rows):,} of {total_count:,}" if total_count > len(rows) else total_count
    print_table([*columns, "time"], rows, f"{title}: {row_count}")


def _format_cell(value: object, column: str) -> str:
    if value is None:
        return "deleted" if column in ("rating", "weight") else ""
    return f"{value:g}" if isinstance(value, float) else str(value)


def _print_recommendations(recommendations: JsonObject) -> None:
    entries = zip(recommendations["items"], recommendations["reasons"], recommendations["evidence"], strict=True)
    rows = [
        (item_id, evidence["title"] or "", reason, _format_likes(evidence)) for item_id, reason, evidence in entries
    ]
    title = "The default list (the user has no list)" if recommendations["fallback"] else "The user's list"
    print_table(["item", "title", "reason", "liked by"], rows, f"{title}, written {format_age(recommendations['at'])}")


def _format_likes(evidence: JsonObject) -> str:
    phrases = []
    if friend_ids := evidence["liked_by_friends"]:
        omitted_count = len(friend_ids) - _MAX_NAMED_FRIENDS
        names = ", ".join(friend_ids[:_MAX_NAMED_FRIENDS])
        names += f" and {omitted_count:,} more" if omitted_count > 0 else ""
        phrases.append(f"{'friends' if len(friend_ids) > 1 else 'friend'} {names}")
    if cluster_like_count := evidence["likes_in_cluster"]:
        phrases.append(f"{cluster_like_count:,} in the user's cluster")
    return "; ".join([*phrases, f"{evidence['likes']:,} in total"])
