import numpy as np

from tests.support.factories import make_batch, make_engine
from tests.support.reference_state import RatingEvent
from thawrec.models.ranking.reasons import Reason


def test_bandit_keeps_a_rewarding_cluster_and_leaves_another():
    events = [
        RatingEvent(f"u{user}", f"i{item}", 5.0 if user % 2 == item % 2 else 1.0, 1)
        for user in range(80)
        for item in range(40)
    ]
    engine = make_engine(events, selection="bandit", clusters=2, top_k=5)
    engine.apply_rebuild(engine.prepare_rebuild()(), "threshold")
    engine.process_batch(make_batch([RatingEvent("pleased", "i0", 5.0, 2), RatingEvent("displeased", "i0", 1.0, 2)]))
    lists = engine.recommender.recommend(engine.store.users.find_indices(["pleased", "displeased"]))
    parities = np.array([[int(engine.store.items.ids[item][1:]) % 2 for item in row] for row in lists.items.tolist()])
    assert parities.tolist() == [[0] * 5, [1] * 5]
    assert (lists.reasons == Reason.CLUSTER).all()
