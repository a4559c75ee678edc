"""Prints the output of `status` as tables."""

from collections.abc import Iterator, Sequence

from ...consumers.monitoring.status import ReplicaStatus, Status
from ...consumers.monitoring.status_warnings import list_warnings
from .console import print_line, print_table
from .formatting import format_age
from .quality_report import print_quality_report


def print_status_report(status: Status, replicas: Sequence[ReplicaStatus], *, is_stale: bool) -> None:
    _print_state(status, is_stale=is_stale)
    for warning in list_warnings(status):
        print_line(warning, style="red")
    print_table(["", ""], _format_summary_rows(status), show_header=False)
    print_quality_report(status)
    if replicas:
        columns = ["replica", "state", "share", "lag", "stale lists", "checkpoint"]
        print_table(columns, map(_format_replica_row, replicas))


def _print_state(status: Status, *, is_stale: bool) -> None:
    age = format_age(status.reported_at)
    if status.state == "stopped":
        print_line(f"The service stopped {age}, and has not reported since.", style="bold red")
    elif is_stale:
        print_line(f"This status is stale: it was written {age}.", style="bold red")
        print_line(f"The service is down, or cannot reach Redis. Its last state was '{status.state}'.")
    else:
        print_line(f"The service is {status.state}, with the strategy {status.strategy}.", style="bold")


def _format_summary_rows(status: Status) -> Iterator[tuple[str, str]]:
    interactions = f"{status.interaction_count:,} interactions, " if status.interaction_count else ""
    edge_counts = f"{status.rating_count:,} ratings, {interactions}{status.link_count:,} one-way links"
    yield "stored", f"{edge_counts}, {status.user_count:,} users, {status.item_count:,} items"
    throughput = f"{status.events_per_second:,.0f} per second"
    yield "events", f"{status.event_count:,} accepted, {throughput}; lag {status.lag_records:,} records"
    rejections = ", ".join(f"{count:,} {code}" for code, count in status.rejected_count_by_code.items())
    yield "rejected", f"{rejections} (see 'thawrec dead-letters')" if rejections else "none"
    yield "lists", f"{status.written_list_count:,} written, {status.pending_list_count:,} stale"
    median_seconds, p99_seconds = status.freshness_p50_seconds, status.freshness_p99_seconds
    if median_seconds is not None and p99_seconds is not None:
        yield "freshness", f"median {1000 * median_seconds:,.0f} ms, p99 {1000 * p99_seconds:,.0f} ms"
    yield "diff(t)", f"{status.diff:,.1f}, threshold {status.diff_threshold:,.1f}; {status.rebuild_count:,} rebuilds"
    if status.rmse:
        yield "error", f"RMSE {status.rmse:.3f}, MAE {status.mae:.3f}"


def _format_replica_row(replica: ReplicaStatus) -> list[str]:
    assignment = replica.assignment
    return [
        f"{replica.replica_id} (shard {replica.shard[0]}/{replica.shard[1]})" if replica.shard else replica.replica_id,
        replica.state,
        f"{assignment[0] + 1} of {assignment[1]}" if assignment else "none",
        f"{replica.lag_records:,}",
        f"{replica.pending_list_count:,}",
        format_age(replica.checkpoint_saved_at) if replica.checkpoint_saved_at else "none yet",
    ]
