from fractions import Fraction
from itertools import chain

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support import reference_state
from tests.support.reference_state import (
    LinkEvent,
    RatingEvent,
    ReferenceState,
    UserEvent,
    apply_events,
    rebuild_clusters,
)
from tests.support.synthetic_data import GENRES, generate_genre_events, get_lists, get_ranked_items, train_recommender
from thawrec.models.clustering import assignment
from thawrec.models.numeric.sparse_accumulator import SparseAccumulator
from thawrec.models.recommenders import tosocial
from thawrec.models.similarity import profile_neighbors
from thawrec.models.similarity.user_similarity import (
    SIMILARITY_CODES,
    SocialContext,
    compute_friend_jaccard,
    score_followees,
)

MINORITY, MAJORITY = GENRES[1], GENRES[0]  # the fallback list favors the majority genre


def compute_prediction_matrix(factors, item_count):
    """The dense matrix of r′, with a last row for an unknown user, and zero factors for unknown items."""
    user = np.vstack([factors.user, np.zeros(factors.user.shape[1])])
    item = np.vstack([factors.item, np.zeros((item_count, factors.item.shape[1]))])[:item_count]
    return factors.mean + user[:, :-1] @ item[:, :-1].T + user[:, -1:] + item[:, -1]


class ReferenceImplementation:
    """The method on sets and dense matrices. Only the factors and the k-means labels come from the model."""

    def __init__(self, reference, recommender):
        self.reference, self.model, self.settings = reference, recommender.model, recommender.model.settings
        self.user_indices = {user: index for index, user in enumerate(self.model.store.users.ids)}
        self.warm_users = {
            user for user in reference.known_users if self.count_ratings(user) > self.settings.cold_ratings
        }
        self.perception_centroids = recommender._profile_neighbors.view.perception_centroids
        item_count = len(self.model.store.items)
        self.consensus = compute_prediction_matrix(self.model.clustering.clusters.consensus, item_count)
        self.predictions = compute_prediction_matrix(self.model.factors.current, item_count)

    def count_ratings(self, user):
        return sum(rater == user for rater, _ in self.reference.ratings)

    def get_followees(self, user):
        return {friend for follower, friend in self.reference.links if follower == user}

    def count_followers(self, user):
        return sum(friend == user for _, friend in self.reference.links)

    def get_field(self, user, name):
        return self.reference.users.get(user, {}).get(name)

    def compute_similarity(self, score, user, other_user):
        match score:
            case "friendship":
                return 1
            case "mutual-friends":
                user_values, other_values = self.get_followees(user), self.get_followees(other_user)
                return Fraction(len(user_values & other_values), len(user_values | other_values))
            case "similarity":
                user_values, other_values = (
                    self.get_field(user_id, "attributes") or {} for user_id in (user, other_user)
                )
                return Fraction(len(user_values.items() & other_values.items()), len(user_values | other_values) or 1)
            case "centrality":
                return Fraction(
                    self.count_followers(other_user), max(map(self.count_followers, self.get_followees(user)))
                )
        user_values, other_values = (
            np.array(self.get_field(user_id, "perception") or [0, 0]) for user_id in (user, other_user)
        )
        return max(user_values @ other_values, 0) / (np.linalg.norm(user_values) * np.linalg.norm(other_values) or 1)

    def find_perception_neighbors(self, user):
        def find_cluster(user_id):
            vector = self.get_field(user_id, "perception")
            return (
                np.argmin(((self.perception_centroids - vector) ** 2).sum(axis=1))
                if vector and len(self.perception_centroids)
                else None
            )

        return {
            other_user: 1
            for other_user in self.warm_users
            if find_cluster(user) is not None and find_cluster(other_user) == find_cluster(user)
        }

    def infer_own_cluster(self, user):
        clusters, user_index = self.model.clustering.clusters, self.user_indices[user]
        if not self.count_ratings(user) or not clusters.sizes.any():
            return -1
        if user not in self.warm_users:
            return self.predict_cluster(user)
        distance = clusters.offsets - clusters.directions @ self.model.factors.current.user[user_index]
        nearest = np.argmin(np.where(clusters.sizes > 0, distance, np.inf))
        return clusters.labels[user_index] if clusters.labels[user_index] >= 0 else nearest

    def predict_cluster(self, user):
        size, label = self.model.clustering.clusters.sizes, self.model.clustering.clusters.labels
        item_labels = [(rater, (item, value >= 4)) for (rater, item), value in self.reference.ratings.items()]
        posteriors = size.astype(float)
        for item_label in (pair for rater, pair in item_labels if rater == user):
            labels = [label[self.user_indices[rater]] for rater, pair in item_labels if pair == item_label]
            agreement_counts = np.array([labels.count(cluster) for cluster in range(len(size))])
            average = (agreement_counts.sum() + 0.5) / size.sum()
            posteriors *= (agreement_counts + assignment.PRIOR_MEMBER_COUNT * average) / (
                size + assignment.PRIOR_MEMBER_COUNT
            )
        return np.argmax(posteriors > posteriors.max() * (1 - 1e-6))

    def get_votes(self, neighbors):
        min_similarity = 0 if self.settings.selection == "average" else self.settings.epsilon
        voters = [user for user in self.warm_users & set(neighbors) if neighbors[user] + 1e-9 >= min_similarity]
        return {voter: cluster for voter in sorted(voters) if (cluster := self.infer_own_cluster(voter)) >= 0}

    def drop_identifiable_followees(self, user, followees):
        votes = {
            voter: cluster
            for voter, cluster in self.get_votes(followees).items()
            if (voter, user) not in self.reference.links
        }
        excluded = {
            voter for voter, cluster in votes.items() if len(votes) < 5 or list(votes.values()).count(cluster) < 3
        }
        return {followee: followees[followee] for followee in followees.keys() - excluded}

    def count_votes(self, neighbors):
        votes, by_average = {}, self.settings.selection == "average"
        for voter, cluster in self.get_votes(neighbors).items():
            votes.setdefault(cluster, []).append(float(neighbors[voter]))
        sort_keys = {
            cluster: (round(np.mean(votes[cluster]), 6), len(votes[cluster]))[:: 1 if by_average else -1]
            for cluster in sorted(votes)
        }
        return max((cluster for cluster in sort_keys if sort_keys[cluster][0]), key=sort_keys.get, default=-1)

    def select_cluster(self, user):
        score = self.settings.score
        if score == "vp-friendship":
            steps = [(self.count_votes(self.find_perception_neighbors(user)), "perception")]
        else:
            followees = {other: self.compute_similarity(score, user, other) for other in self.get_followees(user)}
            steps = [(self.count_votes(self.drop_identifiable_followees(user, followees)), "cluster")]
        if user not in self.warm_users and steps[0][0] >= 0:
            return steps[0]
        if self.count_ratings(user):
            return self.infer_own_cluster(user), "predicted"
        attribute_neighbors = {
            neighbor: similarity
            for neighbor in self.warm_users
            if (similarity := self.compute_similarity("similarity", user, neighbor))
        }
        steps = [
            (self.count_votes(attribute_neighbors), "attributes"),
            (self.count_votes(self.find_perception_neighbors(user)), "perception"),
        ]
        default = -1, "popular" if self.settings.support_floor else "predicted"
        return next((step for step in steps if step[0] >= 0), default)

    def apply_shrinkage(self, row, cluster):
        item_ids, label = self.model.store.items.ids, self.model.clustering.clusters.labels
        support = np.zeros(len(item_ids))
        for rater, item in self.reference.ratings:
            support[item_ids.index(item)] += tosocial.GLOBAL_SUPPORT_WEIGHT + (
                cluster >= 0 and label[self.user_indices[rater]] == cluster
            )
        sorted_supports = sorted(
            (
                value
                for value, item in zip(support, item_ids, strict=True)
                if value and item in self.reference.available_items
            )
        )
        if not self.settings.support_floor or not sorted_supports:
            return row
        return 1 + np.maximum(row - 1, 0) * support / (support + sorted_supports[-tosocial.SUPPORT_FLOOR_RANK :][0])

    def compute_scores(self, user):
        cluster, reason = self.select_cluster(user)
        weight = min(self.count_ratings(user) / (self.settings.cold_ratings + 1), 1)
        scores = (1 - weight) * self.apply_shrinkage(self.consensus[cluster], cluster)
        scores += weight * self.apply_shrinkage(self.predictions[self.user_indices[user]], self.infer_own_cluster(user))
        eligible_items = self.reference.available_items - {
            item for rater, item in [*self.reference.ratings, *self.reference.seen] if rater == user
        }
        if self.settings.support_floor:
            eligible_items &= {item for _, item in self.reference.ratings}
        items = self.model.store.items.ids
        return {item: (pytest.approx(scores[items.index(item)], abs=1e-4), reason) for item in eligible_items}


def set_late_timestamps(events):
    """Make `events` newer than most erasures, so that examples have warm users, links and profiles to compare."""
    return [event._replace(ts=11_000) for event in events]


initial_events = st.tuples(
    st.lists(reference_state.rating_events, min_size=12, max_size=20),
    st.lists(reference_state.link_events, min_size=4, max_size=10),
    st.lists(st.builds(UserEvent, reference_state.user_ids, reference_state.user_fields), min_size=6, max_size=10),
).map(lambda event_lists: set_late_timestamps(chain(*event_lists)))


@pytest.mark.parametrize("score", SIMILARITY_CODES)
@given(
    events=initial_events,
    batches=reference_state.batches,
    selection=st.sampled_from(["threshold", "average"]),
    epsilon=st.sampled_from([0, 0.1, 0.5, 1]),
    cold_ratings=st.integers(0, 3),
    support_floor=st.booleans(),
)
def test_scores_equal_the_reference_implementation_after_any_events(score, events, batches, **settings):
    recommender = train_recommender(events, strategy="tosocial", score=score, clusters=3, **settings)
    for step, batch in enumerate(batches):
        apply_events(recommender.model, batch, recommender)
        if step == 5:
            rebuild_clusters(recommender.model, recommender)
        events = events + batch
        implementation = ReferenceImplementation(ReferenceState(events), recommender)
        for user in implementation.reference.known_users:
            assert get_ranked_items(recommender, user) == implementation.compute_scores(user)


@pytest.mark.parametrize("score", [score for score in SIMILARITY_CODES if score != "vp-friendship"])
@given(initial_events, reference_state.batches)
def test_each_followee_similarity_equals_its_definition(score, events, batches):
    events = sum(batches, events)
    recommender = train_recommender(events, strategy="tosocial")
    implementation, store = ReferenceImplementation(ReferenceState(events), recommender), recommender.model.store
    for user in implementation.reference.known_users:
        neighbors = SparseAccumulator.empty(8)
        score_followees(
            SocialContext.from_store(store), SIMILARITY_CODES[score], implementation.user_indices[user], neighbors
        )
        scores = {
            store.users.ids[neighbors.keys[index]]: neighbors.sums[0, index] for index in range(neighbors.size[0])
        }
        assert scores == pytest.approx(
            {
                neighbor: float(implementation.compute_similarity(score, user, neighbor))
                for neighbor in implementation.get_followees(user)
            }
        )


def get_top_genres_and_reasons(events, **settings):
    """Return the genres and the reasons of the new user's top five items."""
    recommender = train_recommender(generate_genre_events(), strategy="tosocial", **settings)
    apply_events(recommender.model, events, recommender)
    top_items = list(get_ranked_items(recommender, "new user").items())[:5]
    return {item.split()[0] for item, _ in top_items}, {reason for _, (_, reason) in top_items}


def make_links(genre, count):
    return [LinkEvent("new user", f"{genre} fan {index}") for index in range(count)]


def make_ratings(genre, count):
    likes = [RatingEvent("new user", f"{genre} {index}", 5.0) for index in range(count)]
    dislikes = [RatingEvent("new user", f"{GENRES[1 - GENRES.index(genre)]} {index}", 1.0) for index in range(count)]
    return [rating for pair in zip(likes, dislikes, strict=True) for rating in pair][:count]


def make_profile(club=None, perception_genre=None):
    fields = {"attributes": {"club": club}} if club else {}
    vector = (
        {"perception": [GENRES.index(perception_genre), 0.9 - GENRES.index(perception_genre)]}
        if perception_genre
        else {}
    )
    return [UserEvent("new user", fields | vector)]


@pytest.mark.parametrize(
    ("events", "genre", "reason"),
    [
        (make_links(MINORITY, 3) + make_profile(MAJORITY, MAJORITY), MINORITY, "cluster"),
        (make_ratings(MINORITY, 4) + make_profile(MAJORITY, MAJORITY), MINORITY, "predicted"),
        (make_profile(MINORITY, MAJORITY), MINORITY, "attributes"),
        (make_profile("no such club", MINORITY), MINORITY, "perception"),
        (make_profile(), MAJORITY, "popular"),
    ],
)
def test_fallbacks_apply_in_order_with_their_reasons(events, genre, reason):
    assert get_top_genres_and_reasons(events) == ({genre}, {reason})


def make_one_way_links(genre, count):
    return [link._replace(mutual=False) for link in make_links(genre, count)]


@pytest.mark.parametrize("selection", ["threshold", "average"])
@pytest.mark.parametrize("followee_count", [1, 4])
def test_few_one_way_followees_do_not_affect_the_list(followee_count, selection):
    recommender = train_recommender(generate_genre_events(), strategy="tosocial", selection=selection)
    for genre in GENRES:
        links = [link._replace(user=f"{genre} follower") for link in make_one_way_links(genre, followee_count)]
        apply_events(recommender.model, links, recommender)
        assert get_ranked_items(recommender, f"{genre} follower") == get_ranked_items(recommender, "unknown user")


def test_one_way_followees_vote_in_aggregate():
    assert get_top_genres_and_reasons(make_one_way_links(MINORITY, 5), clusters=2) == ({MINORITY}, {"cluster"})


def test_cold_accounts_do_not_make_a_one_way_followee_anonymous():
    events = [RatingEvent(f"cold {index}", f"{MAJORITY} 0", 5.0) for index in range(5)]
    events += [LinkEvent("new user", f"cold {index}", mutual=False) for index in range(5)]
    assert get_top_genres_and_reasons(events + make_one_way_links(MINORITY, 1))[1] == {"popular"}


def test_a_single_anonymous_vote_for_a_cluster_is_ignored():
    links = make_one_way_links(MAJORITY, 4) + make_one_way_links(MINORITY, 1)
    followers = [LinkEvent(f"follower {index}", f"{MINORITY} fan 0", mutual=False) for index in range(100)]
    settings = {"clusters": 2, "score": "centrality", "selection": "average"}
    assert get_top_genres_and_reasons(links + followers, **settings) == ({MAJORITY}, {"cluster"})


def test_vp_friendship_needs_no_link():
    assert get_top_genres_and_reasons(
        make_links(MAJORITY, 3) + make_profile(perception_genre=MINORITY), score="vp-friendship"
    ) == ({MINORITY}, {"perception"})


def test_only_warm_neighbors_vote():
    cold_user_events = [
        RatingEvent(f"cold {index}", f"{MAJORITY} {item}", 5.0) for index in range(5) for item in range(5)
    ]
    cold_user_events += [LinkEvent("new user", f"cold {index}") for index in range(5)]
    assert get_top_genres_and_reasons(cold_user_events)[1] == {"popular"}
    assert get_top_genres_and_reasons(cold_user_events + make_links(MINORITY, 1)) == ({MINORITY}, {"cluster"})


def test_weight_of_own_ratings_grows_with_their_count():
    assert get_top_genres_and_reasons(make_links(MAJORITY, 3) + make_ratings(MINORITY, 1)) == ({MAJORITY}, {"cluster"})
    assert get_top_genres_and_reasons(make_links(MAJORITY, 3) + make_ratings(MINORITY, 5)) == ({MINORITY}, {"cluster"})
    assert get_top_genres_and_reasons(make_links(MAJORITY, 3) + make_ratings(MINORITY, 6)) == (
        {MINORITY},
        {"predicted"},
    )


@pytest.mark.parametrize("support_floor", [True, False])
def test_rarely_rated_item_ranks_first_only_without_shrinkage(support_floor):
    popular_ratings = [
        RatingEvent(f"user {index}", f"popular {item}", 3.0 + (index + item) % 2)
        for index in range(60)
        for item in range(12)
    ]
    events = [
        *popular_ratings,
        *(RatingEvent(f"user {index}", "obscure", 5.0) for index in range(4)),
        LinkEvent("new user", "user 0"),
    ]
    recommender = train_recommender(events, strategy="tosocial", clusters=1, support_floor=support_floor)
    assert get_lists(recommender, "new user")[0].index("obscure") == (12 if support_floor else 0)


def test_only_the_latest_followees_vote():
    cold_links = [LinkEvent("new user", f"cold followee {index}") for index in range(tosocial.MAX_VOTER_COUNT)]
    assert get_top_genres_and_reasons(make_links(MAJORITY, 50) + cold_links + make_links(MINORITY, 1)) == (
        {MINORITY},
        {"cluster"},
    )


def test_mutual_friends_of_two_hubs_are_estimated():
    events = [
        LinkEvent(hub, f"user {index}") for hub, step in (("ann", 2), ("bob", 1)) for index in range(0, 2000, step)
    ]
    store = train_recommender(events, strategy="tosocial").model.store
    assert compute_friend_jaccard(
        store.links.view, *store.users.find_indices(["ann", "bob"]).tolist()
    ) == pytest.approx(0.5)


def test_profile_samples_are_bounded_and_drop_erased_users():
    users = [f"user {index}" for index in range(2 * profile_neighbors.PERCEPTION_SAMPLE_SIZE)]
    events = [
        UserEvent(user, {"attributes": {"town": "Ayr"}, "perception": [index % 7]}) for index, user in enumerate(users)
    ]
    recommender = train_recommender(
        events + [RatingEvent(user, "item", 5.0) for user in users], strategy="tosocial", cold_ratings=0
    )
    assert [np.count_nonzero(sample >= 0) for sample in recommender.get_state().values()] == [
        profile_neighbors.BUCKET_CAPACITY,
        profile_neighbors.PERCEPTION_SAMPLE_SIZE,
    ]
    apply_events(recommender.model, [UserEvent(user, None, 1) for user in users], recommender)
    assert not any((sample >= 0).any() for sample in recommender.get_state().values())


def test_attribute_neighbors_are_found_with_more_attributes_than_capacity():
    fields, users = (
        {"attributes": {f"attribute {index}": "yes" for index in range(64)}},
        [f"user {index}" for index in range(30)],
    )
    events = [UserEvent(user, fields) for user in ["zoe", *users]] + [RatingEvent(user, "item", 5.0) for user in users]
    model, neighbors = train_recommender(events, cold_ratings=0).model, SparseAccumulator.empty(8)
    profile_neighbors.find_attribute_neighbors(
        profile_neighbors.ProfileNeighborIndex(model.store, model.settings).view, 0, neighbors
    )
    assert neighbors.size[0]
    assert (neighbors.sums[0, : neighbors.size[0]] == 1).all()
