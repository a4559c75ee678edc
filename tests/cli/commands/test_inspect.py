import json
from contextlib import closing

import numpy as np
import pytest

from tests.support.factories import make_batch, make_rating_grid
from tests.support.redis_lists import make_payload
from tests.support.reference_state import (
    DELETED,
    SCALE,
    SEEN,
    AliasEvent,
    InteractionEvent,
    ItemEvent,
    LinkEvent,
    RatingEvent,
    UserEvent,
)
from thawrec.cli.main import main
from thawrec.consumers.checkpointing.file_format import Checkpoint
from thawrec.consumers.checkpointing.store import CheckpointStore
from thawrec.consumers.processing.offline import run_offline
from thawrec.models.settings import ModelSettings
from thawrec.stream.events.batch import FilterColumns
from thawrec.stream.redis.settings import RedisSettings
from thawrec.stream.redis.writer import RedisWriter

EVENTS = [
    *make_rating_grid(),
    ItemEvent("gem", {"title": "[bold]Gem\x1b"}, 1000),
    UserEvent("zoe", {"attributes": {"age": "25-34"}}, 2000),
    UserEvent("erased", None, 9000),
    LinkEvent("zoe", "u1", 1.0, True, 3000),
    LinkEvent("zoe", "u2", 0.5, False, 4000),
    LinkEvent("zoe", "u3", DELETED, False, 5000),
    RatingEvent("zoe", "i1", 4.9, 6000),
    RatingEvent("zoe", "i2", DELETED, 7000),
    RatingEvent("zoe", "i3", SEEN, 8000),
    AliasEvent("ann", "visitor", 1000),
    AliasEvent("ann", "kiosk", 2000),
    AliasEvent("bob", "kiosk", 3000),
    InteractionEvent("ann", "i1", "cart", True, 1000),
    InteractionEvent("kiosk", "i1", "view", False, 1000),
    *(InteractionEvent("visitor", f"i{index}", "view", False, 2000 + index) for index in range(6)),
    InteractionEvent("visitor", "novelty", "purchase", False, 3000),
    *(
        RatingEvent(user, "gem", value, 9000)
        for user, value in {"u1": 5.0, "u2": 2.0, "u3": 5.0, "erased": 5.0}.items()
    ),
]


@pytest.fixture(scope="module")
def engine():
    batch = make_batch(EVENTS)
    batch.filters = FilterColumns(["ann"], ['["-region:DE"]'], np.array([4000]))
    return run_offline(ModelSettings(strategy="popularity"), SCALE, batch)


@pytest.fixture
def run_inspect(engine, redis_url, namespace, tmp_path, capsys):
    """The state directory stays locked, as it is by a running replica."""

    def run_command(user, *flags):
        location_flags = (
            "--state-dir",
            str(tmp_path),
            "--redis",
            redis_url,
            "--namespace",
            namespace,
            "--from-checkpoint",
        )
        assert main(["inspect", user, *location_flags, *flags]) == 0
        return json.loads(capsys.readouterr().out) if "--json" in flags else capsys.readouterr().out

    with (
        CheckpointStore.acquire_replica_directory(tmp_path) as checkpoint_store,
        closing(RedisWriter(RedisSettings(redis=redis_url, namespace=namespace))) as writer,
    ):
        checkpoint_store.save(Checkpoint(engine.create_snapshot(), None))
        writer.write_lists(["zoe", "new-user"], [make_payload("gem", "too-new"), make_payload("gem")], 1)
        writer.write_lists(["bob"], [make_payload("novelty")], 1)
        yield run_command


def test_json_contains_every_event_and_the_evidence(run_inspect, engine):
    report = run_inspect("zoe", "--json")
    assert report["cold"] and report["profile"] == {"attributes": {"age": "25-34"}, "ts": 2}
    assert [(row["item"], row["rating"], row["ts"]) for row in report["ratings"]] == [("i2", None, 7), ("i1", 4.9, 6)]
    assert [row["item"] for row in report["seen"]] == ["i3"]
    assert [(row["user"], row["weight"]) for row in report["follows"]] == [("u3", None), ("u2", 0.5), ("u1", 1)]
    (follower,), model = report["followers"], engine.model
    assert follower["cluster"] == model.clustering.clusters.labels[model.store.users.find_indices(["u1"])[0]] + 1 > 0
    known_item, unknown_item = report["list"]["evidence"]
    assert (known_item["liked_by_friends"], known_item["likes"], unknown_item["likes"]) == (["u1"], 2, 0)


def test_an_account_includes_the_feedback_of_its_aliases(run_inspect):
    report = run_inspect("ann", "--json")
    assert [(row["alias"], row["merged"]) for row in report["aliases"]] == [("kiosk", False), ("visitor", True)]
    rows = [(row["item"], row["type"], row["deleted"], row["sent_by"]) for row in report["interactions"]]
    assert (rows[0], rows[-1]) == (("novelty", "purchase", False, "visitor"), ("i1", "cart", True, "ann"))
    assert (len(rows), report["cold"], report["alias_of"]) == (8, False, None)
    assert "cart (deleted)" in run_inspect("ann")
    assert run_inspect("bob", "--json")["list"]["evidence"][0]["likes"] == 1


def test_the_stored_filter_is_shown(run_inspect):
    assert run_inspect("ann", "--json")["filter"] == {"terms": ["-region:DE"], "ts": 4}
    assert "filter: -region:DE" in run_inspect("ann")


def test_an_alias_shows_its_own_events_and_its_account(run_inspect):
    report = run_inspect("kiosk", "--json")
    assert (report["alias_of"], len(report["interactions"])) == ("bob", 1)
    assert "kiosk is an alias of bob" in run_inspect("kiosk")


def test_tables_show_their_age_and_escape_text(run_inspect):
    text = run_inspect("zoe")
    assert " s ago" in text and r"[bold]Gem\x1b" in text and "friend u1; 2 in total" in text
    assert "the newest 2 of 14" in run_inspect("u1", "--rows", "2")


def test_erased_and_unknown_users_are_distinguished(run_inspect):
    assert "was erased" in run_inspect("erased") and "ratings" not in run_inspect("erased", "--json")
    assert "The checkpoint has no data about nobody" in (text := run_inspect("nobody")) and "try again" not in text


def test_a_user_newer_than_the_checkpoint_is_not_reported_as_unknown(run_inspect):
    assert "try again after the next checkpoint" in run_inspect("new-user")
    assert "try again" not in run_inspect("zoe")


def test_stored_data_is_shown_while_redis_is_down(run_inspect, dedicated_redis):
    dedicated_redis.stop()
    text = run_inspect("zoe", "--redis", dedicated_redis.url)
    assert "zoe is cold" in text and "is unavailable" in text


def test_the_checkpoint_explains_items_if_no_consumer_answers(engine, redis_url, namespace, tmp_path, capsys):
    arguments = ["inspect", "zoe", "--redis", redis_url, "--namespace", namespace, "--why-not", "i1"]
    assert main(arguments) == 1
    assert "no consumer answered" in (error := capsys.readouterr().err) and "Pass --state-dir" in error
    Checkpoint(engine.create_snapshot(), None).write(tmp_path / "checkpoint.npz")
    assert main([*arguments, "--state-dir", str(tmp_path), "--why-not", "gem", "--filter", "category:Drama"]) == 0
    text = capsys.readouterr().out
    assert "i1 is seen: the user has rated it" in text and r"gem ([bold]Gem\x1b) is filtered: " in text


def test_a_directory_with_no_checkpoint_is_an_error(redis_url, namespace, tmp_path, capsys):
    assert (
        main(["inspect", "zoe", "--redis", redis_url, "--namespace", namespace, "--state-dir", str(tmp_path / "typo")])
        == 1
    )
    assert "contains no checkpoint" in capsys.readouterr().err and not (tmp_path / "typo").exists()
