"""Live quality and an experiment, from Kafka to the status and the metrics."""

from tests.service.event_generators import generate_genre_ratings
from tests.service.probe_client import ProbeClient

RATINGS = generate_genre_ratings()
USER_IDS = sorted({event["user"] for event in RATINGS})
FLAGS = "--experiment", "tosocial=50,popularity=50"


def wait_for_event_count(service, expected_count):
    def get_status():
        status = service.get_json("status")
        return status if status["quality"]["events"] == expected_count else None

    return service.wait_until(get_status, f"{expected_count} scored events")


def test_an_experiment_adds_up_across_replicas_and_survives_restarts_and_a_flush(service):
    service.send_events("ratings", RATINGS, per_record=500)
    probe = ProbeClient()
    replicas = [
        service.fork_replica(*FLAGS, "--metrics-port", probe.port, state_name="a"),
        service.fork_replica(*FLAGS, state_name="b"),
    ]
    service.wait_for_replica_count(2, events=len(RATINGS))
    service.wait_until_idle()
    assert service.wait_until_settled()["quality"]["events"] == 0
    assert "variant" not in service.get_json("default")

    lists = {user_id: service.get_json(f"user:{user_id}") for user_id in USER_IDS}
    likes = [
        {"user": user_id, "item": given["items"][0] if given["variant"] == "tosocial" else "unlisted", "rating": 5}
        for user_id, given in lists.items()
    ]
    service.send_events("ratings", likes * 2, per_record=1000)
    status = wait_for_event_count(service, len(likes))
    for name, hit_rate in ("tosocial", 1), ("popularity", 0):
        variant, user_count = status["variants"][name], sum(given["variant"] == name for given in lists.values())
        assert (variant["users"], variant["events"], variant["hit_rate"]) == (user_count, user_count, hit_rate)
    assert status["experiment"]["winner"] == "tosocial"
    assert 0 < status["quality"]["coverage"] <= 1
    assert "tosocial has the best hit rate" in service.run_command("status").stdout
    service.wait_until(lambda: 'thawrec_variant_winner{variant="tosocial"} 1.0' in probe.get("metrics"), "the metric")

    replicas[1].kill()
    service.wait_for_replica_count(1)
    replicas[0].stop()
    service.redis.delete(*service.get_all_keys())
    service.send_events("ratings", [{"user": user_id, "item": "backlog", "rating": 5} for user_id in USER_IDS], 1000)
    replica = service.fork_replica(*FLAGS, state_name="a")
    assert service.wait_until_settled(ratings=len(RATINGS) + 2 * len(likes))["variants"] == status["variants"]

    replica.stop()
    service.fork_replica("--experiment", "tosocial=70,popularity=30", state_name="a")
    status = service.wait_until_settled()
    assert (status["quality"]["events"], status["experiment"]["winner"]) == (0, None)
