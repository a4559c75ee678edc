import json
import shutil
from pathlib import Path

import pytest

from thawrec.api import Recommender, ThawrecError
from thawrec.consumers.checkpointing.erasure_file import add_erasures
from thawrec.consumers.checkpointing.file_format import Checkpoint
from thawrec.consumers.checkpointing.store import CheckpointStore
from thawrec.models.state.vocabulary import hash_id

FIXTURE_DIRECTORY = Path(__file__).parents[1] / "consumers/checkpoints"


def test_a_loaded_recommender_has_the_same_lists_and_settings(event_files, tmp_path):
    original, user_ids = Recommender(top_k=7), [f"u{index}" for index in range(50)]
    original.learn_many(**event_files)
    original.save(tmp_path)
    loaded = Recommender.load(tmp_path)
    expected = [page["items"] for page in original.recommend_many(user_ids)]
    assert [page["items"] for page in loaded.recommend_many(user_ids)] == expected
    assert (loaded.scale, len(expected[0])) == (original.scale, 7)
    assert Recommender.load(tmp_path, strategy="popularity").explain("u1")["strategy"] == "popularity"


@pytest.mark.parametrize("stored_format", [1, 2, 3])
def test_a_released_checkpoint_is_extended_and_keeps_its_offsets(stored_format, tmp_path):
    (tmp_path / "slot-0").mkdir()
    shutil.copy(FIXTURE_DIRECTORY / f"format-{stored_format}.npz", tmp_path / "slot-0/checkpoint.npz")
    expected = json.loads((FIXTURE_DIRECTORY / f"format-{stored_format}.json").read_text())
    (user_id, item_id), _ = expected["ratings"][-1]
    recommender = Recommender.load(tmp_path)
    assert recommender.explain(user_id, why_not=[item_id])["why_not"][0]["status"] == "seen"
    recommender.learn_one("ratings", {"user": user_id, "item": item_id, "deleted": True})
    recommender.save(tmp_path)
    checkpoint = Checkpoint.read(path := tmp_path / "checkpoint.npz")
    assert (checkpoint.position, len(checkpoint.pending_dead_letters)) == (
        expected["position"],
        len(expected["letters"]),
    )
    assert Recommender.load(path).explain(user_id, why_not=[item_id])["why_not"][0]["status"] != "seen"
    assert not list(tmp_path.glob("slot-0/*.npz"))


def test_save_does_not_replace_the_state_of_another_model(recommender, tmp_path):
    recommender.save(tmp_path)
    recommender.save(tmp_path)
    with CheckpointStore(tmp_path):
        other = Recommender.load(tmp_path)
        with pytest.raises(ThawrecError, match="in use by another thawrec process"):
            other.save(tmp_path)
    other.save(tmp_path)
    with pytest.raises(ThawrecError, match="has not loaded or saved"):
        recommender.save(tmp_path)
    Recommender().save(tmp_path, overwrite=True)
    assert Recommender.load(tmp_path).recommend("u1")["fallback"]


def test_no_saved_file_contains_an_erased_user(recommender, tmp_path):
    for user_id in ("erased-here", "erased-before-reset"):
        recommender.learn_one("ratings", {"user": user_id, "item": "i1", "rating": 5})
    recommender.save(tmp_path)
    assert b"erased-here" in (tmp_path / "checkpoint.npz").read_bytes()
    recommender.erase("erased-here")
    add_erasures(tmp_path, {hash_id(user_id): 1_700_000_000_000 for user_id in ("erased-before-reset", "absent")})
    recommender.save(tmp_path)
    assert not any(b"erased-" in path.read_bytes() for path in tmp_path.iterdir())
    loaded = Recommender.load(tmp_path)
    loaded.learn_one("ratings", {"user": "absent", "item": "i1", "rating": 5, "ts": 1_650_000_000})
    assert [page["fallback"] for page in loaded.recommend_many(["absent", "u1"])] == [True, False]


def test_a_path_without_a_checkpoint_is_an_error(tmp_path):
    with pytest.raises(ThawrecError, match="typo is neither a checkpoint nor a state directory"):
        Recommender.load(tmp_path / "typo")
