"""Users of a given shard, and backfills from events in memory."""

import json
from itertools import count, islice

from thawrec.cli.main import main


def find_user_ids(shard, user_count, prefix="user"):
    return list(islice(filter(shard.owns_user, (f"{prefix}-{n}-id" for n in count())), user_count))


def replay_events(directory, events_by_type, *flags, strategy="popularity", exit_code=0):
    """Run `thawrec replay` in this process, and return its state directory."""
    directory.mkdir(exist_ok=True)
    arguments = ["replay", "--state-dir", directory / "state", "--scale", 1, 5, "--strategy", strategy, *flags]
    for event_type, events in events_by_type.items():
        (path := directory / f"{event_type}.jsonl").write_text("".join(json.dumps(event) + "\n" for event in events))
        arguments += [f"--{event_type}", path]
    assert main([*map(str, arguments), "--skip-id-checks"]) == exit_code
    return directory / "state"


def select_owned_state(state, shard):
    """Return the part of a result of `read_stored_state` that `shard` must store."""
    edges = {
        name: {pair: row for pair, row in state[name].items() if shard.owns_user(pair[0])}
        for name in ("ratings", "seen")
    }
    return edges | {
        "links": {pair: row for pair, row in state["links"].items() if any(map(shard.owns_user, pair))},
        "interactions": {row for row in state["interactions"] if shard.owns_user(row[0])},
        "user profiles": {user: profile for user, profile in state["user profiles"].items() if shard.owns_user(user)},
        "item profiles": state["item profiles"],
        "aliases": state["aliases"],
    }
