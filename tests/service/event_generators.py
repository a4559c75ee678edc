"""Deterministic event streams for the service tests."""

import random

GENRES = ("jazz", "punk")
ITEMS_PER_GENRE = 40
INTERACTION_TYPES = ("view", "view", "purchase", "dislike", "impression")


def generate_genre_ratings(fans_per_genre=60, ratings_per_fan=24, seed=0):
    """Return ratings in which a user such as jazz-fan-3 rates items such as jazz-7 high and the other genre low."""
    rng, events = random.Random(seed), []
    for favorite, other in (GENRES, GENRES[::-1]):
        distributions = ((favorite, (4, 5, 5), ratings_per_fan * 2 // 3), (other, (1, 1, 2), ratings_per_fan // 3))
        for fan in range(fans_per_genre):
            for genre, values, count in distributions:
                for item in rng.sample(range(ITEMS_PER_GENRE), count):
                    rating = rng.choice(values)
                    events.append({"user": f"{favorite}-fan-{fan}", "item": f"{genre}-{item}", "rating": rating})
    rng.shuffle(events)
    return [event | {"ts": 1_700_000_000 + 60 * index} for index, event in enumerate(events)]


def generate_genre_items():
    return [
        {"item": f"{genre}-{item}", "title": f"{genre.title()} {item}", "categories": [["Music", genre]]}
        for genre in GENRES
        for item in range(ITEMS_PER_GENRE)
    ]


def compute_genre_fraction(genre, items):
    return sum(item.startswith(genre) for item in items) / len(items)


def generate_mixed_events(count, seed=0, user_count=400, item_count=150):
    """Yield (event_type, event) pairs, including duplicates, late events, deletions and about 1% invalid events."""
    rng = random.Random(seed)
    for index, ts in enumerate(rng.sample(range(1_600_000_000, 1_700_000_000), count)):
        user, friend = (f"u{n}" for n in rng.sample(range(user_count), 2))
        item, draw, deleted = f"i{rng.randrange(item_count)}", rng.random(), rng.random() < 0.1
        if index == count // 2:  # it covers every event, so this user stays erased
            yield "users", {"user": "u0", "deleted": True, "ts": 1_700_000_000}
        elif draw < 0.01:
            yield "ratings", {"user": user, "item": item, "rating": f"bad-{index}"}
        elif draw < 0.012:
            yield "users", {"user": user, "alias": friend, "ts": ts}
        elif draw < 0.3:
            event = {"user": user, "item": f"i{rng.randrange(5)}", "type": rng.choice(INTERACTION_TYPES)}
            yield "interactions", event | {"deleted": deleted, "ts": ts}
        elif draw < 0.75:
            yield "ratings", {"user": user, "item": item, "rating": rng.randint(1, 5), "deleted": deleted, "ts": ts}
        elif draw < 0.8:
            yield "ratings", {"user": user, "item": item, "seen": True, "ts": ts}
        elif draw < 0.96:
            yield "social", {"user": user, "friend": friend, "mutual": draw < 0.9, "deleted": deleted, "ts": ts}
        elif draw < 0.98:
            yield "users", {"user": user, "attributes": {"age": str(index % 5)}, "deleted": deleted, "ts": ts}
        else:
            yield "items", {"item": item, "title": f"Title {index}", "deleted": deleted, "ts": ts}


def generate_bulk_ratings(count, user_count=2000, item_count=500, prefix="b"):
    """Return `count` serialized ratings with distinct user-item pairs."""
    assert count <= user_count * item_count
    template = b'{"user":"%s%%d","item":"i%%d","rating":%%d,"ts":1700000000}' % prefix.encode()
    return (
        template % (n % user_count, (n // user_count + n % user_count) % item_count, 1 + n % 7 % 5)
        for n in range(count)
    )
