"""What a shard's checkpoint retains, compared with an unsharded replay of the same files."""

import json
from collections import Counter

import numpy as np
import pytest

from tests.service.checkpoint_inspection import find_files_containing, read_latest_checkpoint, read_stored_state
from tests.support.sharding import find_user_ids, replay_events, select_owned_state
from thawrec.consumers.processing.engine import RecommenderEngine
from thawrec.consumers.sharding import growth
from thawrec.consumers.sharding.pruning import FRIEND_HISTORY_LENGTH
from thawrec.models.popularity.decayed_counts import RATINGS
from thawrec.models.popularity.popularity_model import PopularityModel
from thawrec.stream.files import block_reader, part_loader
from thawrec.stream.shard import Shard

SHARD = Shard(0, 2)
OWNED, FOREIGN = find_user_ids(SHARD, 30), find_user_ids(Shard(1, 2), 30)
FLAGS = "--shard", SHARD, "--shared-events", 50
ITEM_COUNT = 40


def generate_ratings():
    """Each user rates 20 items in turn, so the last 50 foreign ratings are those of the last three users."""
    pairs = [(user, (index + n) % ITEM_COUNT) for index, user in enumerate(FOREIGN + OWNED) for n in range(20)]
    return [
        {"user": user, "item": f"i{item}", "rating": 1 + item % 5, "ts": 1_700_000_000 + 60 * index}
        for index, (user, item) in enumerate(pairs)
    ]


def count_ratings_by_user(directory):
    return Counter(user for user, _ in read_stored_state(directory)["ratings"])


def test_a_shard_keeps_its_users_and_a_bounded_part_of_the_others(tmp_path):
    friend, alias = FOREIGN[:2]
    events = {
        "ratings": generate_ratings(),
        "social": [{"user": OWNED[0], "friend": friend, "ts": 1}, {"user": FOREIGN[3], "friend": FOREIGN[4], "ts": 1}],
        "users": [{"user": OWNED[1], "alias": alias}, {"user": FOREIGN[2], "attributes": {"town": "unretained"}}],
    }
    whole, shard = replay_events(tmp_path / "whole", events), replay_events(tmp_path / "shard", events, *FLAGS)
    state = read_stored_state(shard)
    assert select_owned_state(state, SHARD) == select_owned_state(read_stored_state(whole), SHARD)
    counts = count_ratings_by_user(shard)
    assert (counts[friend], counts[alias], counts[FOREIGN[-1]]) == (FRIEND_HISTORY_LENGTH, 20, 20)
    assert sum(counts[user] for user in FOREIGN) <= 50 + FRIEND_HISTORY_LENGTH + 20 + ITEM_COUNT
    assert set(state["links"]) == {(OWNED[0], friend), (friend, OWNED[0])}
    assert not find_files_containing(shard, "unretained")


def test_item_totals_cover_every_user_across_compactions_and_restarts(tmp_path, monkeypatch):
    monkeypatch.setattr(block_reader, "CHUNK_CHARS", 4096)
    monkeypatch.setattr(part_loader, "CHUNKS_PER_PART", 2)
    monkeypatch.setattr(growth, "_MIN_BASE_ROW_COUNT", 0)
    ratings = generate_ratings()
    directory = replay_events(tmp_path, {"ratings": ratings}, *FLAGS, strategy="blend")
    snapshot = read_latest_checkpoint(directory).snapshot
    engine = RecommenderEngine(snapshot.settings, snapshot.scale, snapshot)
    expected = Counter(event["item"] for event in ratings)
    expected_counts = [expected[item_id] for item_id in engine.store.items.ids]
    assert len(engine.store.ratings) < len(ratings)
    assert engine.model.item_statistics.rating_counts[:ITEM_COUNT].tolist() == expected_counts
    counts = engine.recommender.get_components()[PopularityModel].counter.raw_counts
    np.testing.assert_array_equal(counts[:ITEM_COUNT, RATINGS], expected_counts)


def test_an_erasure_of_a_pruned_user_rejects_later_backfills(tmp_path):
    erased, alias = FOREIGN[:2]
    users = [{"user": erased, "alias": alias, "ts": 1}, {"user": erased, "deleted": True, "ts": 1_750_000_000}]
    replay_events(tmp_path, {"ratings": generate_ratings(), "users": users}, *FLAGS)
    late = [{"user": user, "item": "i0", "rating": 5, "ts": 1_740_000_000} for user in (erased, alias)]
    directory = replay_events(tmp_path, {"ratings": late}, *FLAGS)
    assert not read_stored_state(directory)["users"] & {erased, alias}


def test_the_shards_lists_partition_the_users(tmp_path):
    user_ids = []
    for shard in (Shard(0, 2), Shard(1, 2)):
        path = tmp_path / "lists.jsonl"
        replay_events(
            tmp_path / str(shard.shard_index), {"ratings": generate_ratings()}, "--shard", shard, "--lists", path
        )
        user_ids += [json.loads(line)["user"] for line in path.read_text().splitlines()]
    assert user_ids == OWNED + FOREIGN


@pytest.mark.parametrize("flags", [(), ("--shard", "1/2"), ("--shard", "0/3")])
def test_another_shards_checkpoint_is_refused(tmp_path, capsys, flags):
    replay_events(tmp_path, {"ratings": generate_ratings()}, *FLAGS)
    replay_events(tmp_path, {"ratings": generate_ratings()}, *flags, exit_code=1)
    assert "the checkpoint belongs to shard 0/2" in capsys.readouterr().err


@pytest.mark.parametrize("text", ["2/2", "1", "-1/2", "0/0", "0/2000"])
def test_an_invalid_shard_is_refused(tmp_path, capsys, text):
    replay_events(tmp_path, {"ratings": generate_ratings()}, f"--shard={text}", exit_code=1)
    assert "expected INDEX/COUNT" in capsys.readouterr().err
