import json

from thawrec.api import Recommender
from thawrec.consumers.inspection.report import MAX_LIVE_ROW_COUNT


def test_consume_starts_from_a_saved_recommender_and_answers_inspect(service):
    recommender, state_directory = Recommender((1, 5)), service.directory / "state"
    recommender.learn_many(
        ratings=[
            {"user": f"u{user}", "item": f"i{item}", "rating": 5} for item in range(4) for user in range(item + 1)
        ],
        social=[{"user": f"fan{index}", "friend": "u0", "mutual": False} for index in range(MAX_LIVE_ROW_COUNT + 1)],
    )
    recommender.save(state_directory)
    replica = service.fork_replica("--strategy", "blend", "--publish", "cold", scale=None)
    service.send_events("ratings", [{"user": "zoe", "item": "i3", "rating": 5}])
    service.wait_until_settled(ratings=11)

    def run_inspect(*arguments):
        result = service.wait_until(
            lambda: (
                (result := service.run_command("inspect", *arguments, check=False))
                and "no consumer" not in result.stderr
                and result
            ),
            "a consumer to answer",
        )
        return result.stdout + result.stderr

    report = json.loads(run_inspect("zoe", "--why-not", "i3", "--json"))
    assert (report["source"], report["ratings"][0]["item"], len(report["list"]["evidence"])) == ("service", "i3", 3)
    assert report["explanation"]["why_not"][0]["status"] == "seen"
    assert report["explanation"]["items"][0]["contributions"]
    assert "Followers: the newest 20 of 5,001" in run_inspect("u0")
    assert "more rows than a consumer returns. Pass --state-dir" in run_inspect("u0", "--json")
    report = json.loads(run_inspect("u0", "--json", "--state-dir", state_directory))
    assert (report["source"], len(report["followers"])) == ("checkpoint", MAX_LIVE_ROW_COUNT + 1)

    replica.stop()
    assert Recommender.load(state_directory).recommend("zoe")["items"] == service.get_items("zoe")
