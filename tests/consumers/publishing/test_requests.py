from pathlib import Path

import numpy as np
import pytest

from tests.support.factories import make_batch, make_engine
from tests.support.reference_state import ItemEvent, RatingEvent, UserEvent
from tests.support.synthetic_data import generate_genre_events
from thawrec.consumers.checkpointing.file_format import Checkpoint
from thawrec.consumers.processing.engine import RecommenderEngine
from thawrec.consumers.publishing.requests import answer_requests
from thawrec.stream.events.batch import EventBatch, FilterColumns
from thawrec.stream.queries.list_request import ListRequest


def test_each_request_gets_its_page_with_parallel_fields():
    engine = make_engine([*generate_genre_events(), RatingEvent("zoe", "romance 1", 5.0, 7000)], strategy="taxonomy")
    requests = [ListRequest("user", "zoe", 3, 2), ListRequest("named", "popular", 4), ListRequest("user", "zoe", 5)]
    page, popular, full_list = answer_requests(engine, requests)
    assert popular.keys() == {"items", "scores", "reasons", "model", "as_of", "at", "fallback"}
    assert popular["reasons"] == ["popular"] * 4
    assert (page["because"], page["as_of"]) == (["romance 1"] * 3, 7)
    for field in ("items", "scores", "reasons", "because"):
        assert page[field] == full_list[field][2:]


def test_a_stored_filter_binds_requests_after_a_restart():
    engine = make_engine(generate_genre_events())
    engine.process_batch(EventBatch(filters=FilterColumns(["kid"], ['["category:romance"]'], np.array([2000]))))
    snapshot = engine.create_snapshot()
    engine = RecommenderEngine(snapshot.settings, snapshot.scale, snapshot)
    (document,) = answer_requests(engine, [ListRequest("user", "kid")])
    assert [item_id.split()[0] for item_id in document["items"]] == ["romance"] * 20


def test_interests_match_without_letter_case():
    engine = make_engine(generate_genre_events(), strategy="taxonomy")
    engine.process_batch(make_batch([UserEvent("zoe", {"interests": [["ROMANCE"]]})]))
    (document,) = answer_requests(engine, [ListRequest("user", "zoe", 5)])
    assert all(item_id.startswith("romance") for item_id in document["items"])


@pytest.mark.parametrize("stored_format", [1, 2, 3])
def test_categories_of_a_released_checkpoint_match_filters_and_new_events(stored_format):
    snapshot = Checkpoint.read(Path(__file__).parents[1] / "checkpoints" / f"format-{stored_format}.npz").snapshot
    engine = RecommenderEngine(snapshot.settings, snapshot.scale, snapshot)
    store = engine.store
    paths = {
        item_id: (store.item_profiles.get(item) or {}).get("categories", [])
        for item, item_id in enumerate(store.items.ids)
    }
    item_id = next(item_id for item_id in paths if paths[item_id])
    name = paths[item_id][0][-1]
    (document,) = answer_requests(engine, [ListRequest("named", f"category:{name.swapcase()}", 1000)])
    assert set(document["items"]) == {key for key in paths if any(name in path for path in paths[key])}

    swapped_paths = [list(map(str.swapcase, path)) for path in paths[item_id]]
    engine.process_batch(make_batch([ItemEvent("copy", {"categories": swapped_paths})]))
    codes, copied_codes = map(store.item_profiles.categories.rows.get_row, store.items.find_indices([item_id, "copy"]))
    assert codes.tolist() == copied_codes.tolist()
