"""Interactions and aliases from Kafka to Redis, and a service without a rating scale."""

from tests.service.checkpoint_inspection import get_counts, read_stored_state
from tests.service.event_generators import (
    compute_genre_fraction,
    generate_genre_items,
    generate_genre_ratings,
    generate_mixed_events,
)
from thawrec.producers import Producer
from thawrec.stream.settings import EVENT_TYPES

RATINGS = generate_genre_ratings()
CLICKS = [{name: event[name] for name in ("user", "item", "ts")} for event in RATINGS if event["rating"] > 3]


def test_clicks_change_a_list_and_an_alias_moves_them_to_the_account(service):
    service.spawn_replica(scale=None)
    service.send_events("items", generate_genre_items(), per_record=100)
    service.send_events("interactions", CLICKS, per_record=500)
    status = service.wait_until_settled(interactions=len(CLICKS), ratings=0, rejected=0, problems={})
    assert len(service.get_users_with_lists()) == status["users"] == 120

    with Producer(service.kafka, namespace=service.namespace) as producer:
        producer.describe_user("zoe", attributes={"age": "25-34"})
        for visitor, genre in ("visitor-1", "punk"), ("visitor-2", "jazz"):
            for index in range(3):
                producer.record_interaction(visitor, f"{genre}-{index}", "view")
        producer.flush()
        service.wait_until_settled(interactions=len(CLICKS) + 6)
        for visitor, genre in ("visitor-1", "punk"), ("visitor-2", "jazz"):
            assert compute_genre_fraction(genre, service.get_items(visitor)[:10]) >= 0.8
        producer.add_alias("zoe", "visitor-1")
    service.wait_until_settled(events=status["events"] + 8)
    items = service.get_items("zoe")
    assert compute_genre_fraction("punk", items[:10]) >= 0.8
    assert not {"punk-0", "punk-1", "punk-2"} & set(items)

    service.send_events("interactions", [{"user": "visitor-1", "item": items[0]}, CLICKS[0] | {"type": "scroll"}])
    service.wait_until_settled(interactions=len(CLICKS) + 7, rejected_by_reason={"unknown_type": 1})
    assert items[0] not in service.get_items("zoe")


def test_existing_ratings_without_a_scale_prevent_the_start(service):
    service.create_topic("ratings")
    service.send_events("ratings", RATINGS[:100], per_record=10)
    assert "the rating scale is required" in service.fork_replica(scale=None).wait_for_error_exit()
    service.fork_replica()
    service.wait_until_settled(ratings=100, events=100, rejected=0)


def test_later_ratings_are_a_problem_and_are_read_again_with_a_scale(service):
    replica = service.fork_replica(scale=None)
    service.send_events("interactions", CLICKS, per_record=500)
    service.send_events("ratings", [{"user": "zoe", "item": "jazz-1", "seen": True}])
    service.wait_until_settled(events=len(CLICKS) + 1, problems={})
    service.wait_for_replica_count(1)
    service.send_events("ratings", [{"user": "zoe", "item": f"punk-{index}", "rating": 9} for index in range(2)])
    service.send_events("interactions", [{"user": "zoe", "item": "punk-3", "type": "rate", "rating": 10}])
    status = service.wait_until_settled(ratings=0, rejected_by_reason={"no_scale": 3})
    assert "restart with --scale" in status["problems"]["scale"]
    replica.stop()

    assert "the rating scale is required" in service.fork_replica(scale=None).wait_for_error_exit()
    replica = service.fork_replica(scale=(0, 10))
    service.wait_until_settled(ratings=3, interactions=len(CLICKS), scale=[0, 10], problems={})
    replica.stop()
    service.fork_replica(scale=None)
    service.wait_until_settled(ratings=3, events=len(CLICKS) + 4, scale=[0, 10], problems={})


def test_backfill_of_clicks_sets_no_scale_and_produce_sends_both_kinds_of_feedback(service, tmp_path):
    (clicks := tmp_path / "clicks.csv").write_text("user,item,time\nzoe,a,1700000001\nann,b,1700000002\n")
    (mixed := tmp_path / "mixed.csv").write_text("user,item,event,value\nann,a,rate,9\nann,c,share,\n")
    service.run_command("replay", "--interactions", clicks, "--state-dir", tmp_path / "state", "--strategy", "tosocial")
    service.run_command("produce", "--interactions", mixed, "--interaction-type", "share=4")
    assert "the rating scale is required" in service.fork_replica(scale=None).wait_for_error_exit()
    service.fork_replica("--interaction-type", "share=4", scale=(1, 10))
    service.wait_until_settled(ratings=1, interactions=3, rejected=0)


def test_replicas_agree_on_interactions_and_aliases_across_a_kill(service):
    service.create_topic("interactions", partitions=3)
    events = list(generate_mixed_events(6000, user_count=100))
    replicas = [service.fork_replica("--checkpoint-seconds", 0.5, state_name=state_name) for state_name in "ab"]
    service.wait_for_replica_count(2)
    for half in range(2):
        for event_type in EVENT_TYPES:
            typed_events = [event for name, event in events[half::2] if name == event_type]
            service.send_events(event_type, typed_events, per_record=50)
        replicas[0].kill()
        replicas[0] = service.fork_replica(state_name="a")
    valid_count = sum(not isinstance(event.get("rating"), str) for _, event in events)
    first_status, second_status = service.wait_for_replica_count(2, events=valid_count)
    assert get_counts(first_status) == get_counts(second_status)
    for replica in replicas:
        replica.stop()
    first_state, second_state = (read_stored_state(replica.state_directory) for replica in replicas)
    assert first_state == second_state
    assert first_state["interactions"] and first_state["aliases"] and first_state["erased"]
