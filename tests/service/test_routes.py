import json

from tests.support.mapping_examples import read_example


def test_segment_example_and_a_late_topic_reach_redis(service):
    lines, flags = read_example("Segment")
    # The fixture sends to NAMESPACE.NAME, and has a state directory of its own.
    flags = [flag.replace("segment", service.get_topic("segment")) for flag in flags[2:]]
    like_flags = ["--route", f"likes=interactions:{service.get_topic('likes')}", "--map", "likes.type:=like"]
    service.fork_replica(*flags, *like_flags, "--strategy", "popularity", scale=None)
    assert "check --route" in service.wait_until_settled()["problems"]["topics"]

    service.create_topic("likes")
    service.send_events("likes", [{"user": "fred", "item": item} for item in ("p1", "p4")])
    service.send_events("segment", lines)
    service.wait_until_settled(interactions=6, problems={})
    assert "p4" in json.dumps(service.get_items("zoe"))
    assert "p1" not in json.dumps(service.get_items("zoe"))  # she viewed it before she logged in
    assert "p2" in json.dumps(service.get_items("fred"))
    assert not service.read_dead_letters()
