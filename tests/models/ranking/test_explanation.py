"""Every reason, and every item that one names, against its definition in docs/ranking.md."""

import random
from collections import defaultdict

from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.pipeline import HOUR_MS
from tests.support.reference_state import (
    InteractionEvent,
    ItemEvent,
    LinkEvent,
    RatingEvent,
    UserEvent,
    get_live_edges,
)
from tests.support.synthetic_data import train_recommender
from thawrec.models.queries.executor import QueryExecutor
from thawrec.models.ranking.reasons import REASON_CODES
from thawrec.stream.queries.list_request import ListRequest

MIN_LIKE, MAX_LOW_RATING = 3.8 - 1e-4, 2.4
"""70% and 35% of the scale."""
USER_IDS, ITEM_IDS = [f"u{index}" for index in range(40)], [f"i{index}" for index in range(50)]


def generate_events(seed, has_interactions, interval_ms):
    """The feedback is sparse and mostly not positive, so that a reason is rarely true by chance."""
    rng = random.Random(seed)

    def draw_paths(count):
        return [[rng.choice("ABCDEFGH"), rng.choice("xy")][: rng.randint(1, 2)] for _ in range(count)]

    events = [
        ItemEvent(item, {"categories": draw_paths(rng.randrange(3)), "title": f"word{rng.randrange(15)} {item}"})
        for item in ITEM_IDS
    ]
    for user in USER_IDS:
        fields = {
            "interests": draw_paths(1),
            "attributes": {"town": rng.choice("pqrst")},
            "perception": [1, rng.random()],
        }
        events.append(UserEvent(user, {key: value for key, value in fields.items() if rng.random() < 0.4}))
    events += [LinkEvent(*rng.sample(USER_IDS, 2), mutual=rng.random() < 0.7) for _ in range(25)]
    for index in range(1, 190):
        user, item = USER_IDS[min(rng.randrange(40), rng.randrange(40))], rng.choice(ITEM_IDS[:45])
        if has_interactions and index > 120:
            interaction_type = rng.choice(["view", "purchase", "dislike"])
            events.append(InteractionEvent(user, item, interaction_type, ts=index * interval_ms))
        else:
            events.append(RatingEvent(user, item, rng.choice([1.0, 2.0, 3.0, 3.0, 4.0, 5.0]), index * interval_ms))
    return events


class ReferenceEvidence:
    def __init__(self, events, store):
        self.fields = {event[0]: event.fields for event in events if isinstance(event, UserEvent | ItemEvent)}
        self.links = set(get_live_edges(store.links, store.users, store.users))
        self.has_timestamps = any(event.ts for event in events)
        self.raters, self.likers, self.choosers = defaultdict(set), defaultdict(set), defaultdict(set)
        for (user, item), rating in get_live_edges(store.ratings, store.users, store.items).items():
            self.raters[item].add(user)
            self.likers[item] |= {user} if rating >= MIN_LIKE else set()
            self.choosers[item] |= {user} if rating > MAX_LOW_RATING else set()

    def get_categories(self, item):
        return {tuple(path[: end + 1]) for path in self.fields[item]["categories"] for end in range(len(path))}

    def get_linked_users(self, users):
        return {other for link in self.links if users & set(link) for other in link}

    def is_related(self, reason, item, own_item):
        """Return whether `own_item` is evidence for `item` under `reason`."""
        match reason:
            case "neighbours":
                return bool(self.choosers[item] & self.raters[own_item])
            case "category":
                return bool(self.get_categories(item) & self.get_categories(own_item))
            case "content":
                return self.is_related("category", item, own_item) or self.is_related("title", item, own_item)
            case "title":
                return self.fields[item]["title"].split()[0] == self.fields[own_item]["title"].split()[0]
        return len(self.likers[item] & self.likers[own_item]) >= 2

    def get_items(self, users_by_item, user, seeds):
        return {item for item in ITEM_IDS if user in users_by_item[item]} | set(seeds)

    def is_true(self, reason, user, seeds, item):
        likers, profile = self.likers[item], self.fields.get(user, {})
        own_items = {"similar": self.likers, "category": self.likers, "title": self.choosers, "neighbours": self.raters}
        own_items["content"] = self.likers
        if reason in own_items:
            return any(self.is_related(reason, item, own) for own in self.get_items(own_items[reason], user, seeds))
        used_categories = set().union(*map(self.get_categories, ITEM_IDS))
        interests = {
            tuple(path if tuple(path) in used_categories else path[:1]) for path in profile.get("interests", [])
        }
        attributes = profile.get("attributes")
        return {
            "popular": self.raters[item],
            "new": not self.raters[item],
            "explore": len(self.raters[item]) < 20,
            "trending": self.has_timestamps and len(self.choosers[item]) >= 2,
            "friends": any((user, liker) in self.links for liker in likers),
            "network": likers & self.get_linked_users(self.get_linked_users({user})),
            "cluster": likers,
            "predicted": self.get_items(self.raters, user, seeds),
            "interests": interests & self.get_categories(item),
            "attributes": attributes and any(self.fields[liker].get("attributes") == attributes for liker in likers),
            "perception": "perception" in profile and any("perception" in self.fields[liker] for liker in likers),
        }[reason]


@settings(max_examples=25)
@given(
    st.integers(0, 999), st.booleans(), st.sampled_from([0, HOUR_MS]), st.lists(st.sampled_from(ITEM_IDS), max_size=3)
)
def test_every_reason_and_cause_has_its_evidence(seed, has_interactions, interval_ms, seeds):
    events = generate_events(seed, has_interactions, interval_ms)
    recommender = train_recommender(events)
    store = recommender.model.store
    evidence = ReferenceEvidence(events, store)
    requests = [ListRequest("user", user, 50, seed=items) for user in (*USER_IDS, "unknown") for items in ([], seeds)]
    requests += [ListRequest("similar", item) for item in ITEM_IDS]
    requests += [ListRequest("named", name, 50) for name in ("popular", "trending", "category:A")]
    for positions, _, lists in QueryExecutor(recommender).execute_requests(requests):
        for row, request in enumerate(requests[position] for position in positions):
            user, own_seeds = request.key, [request.key] if request.kind == "similar" else request.seed
            for index in range(lists.size[row]):
                item, reason = store.items.ids[lists.items[row, index]], REASON_CODES[lists.reasons[row, index]]
                assert evidence.is_true(reason, user, own_seeds, item), (request, item, reason)
                if lists.causes[row, index] >= 0:
                    cause = store.items.ids[lists.causes[row, index]]
                    assert cause in evidence.get_items(evidence.likers, user, own_seeds), (request, item, cause)
                    assert evidence.is_related(reason, item, cause), (request, item, reason, cause)
