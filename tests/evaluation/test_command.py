import json
import re
from html.parser import HTMLParser

import pytest

from tests.support.evaluation_data import add_timestamps
from tests.support.reference_state import ItemEvent, LinkEvent, RatingEvent
from tests.support.synthetic_data import generate_genre_events
from thawrec.cli.main import main
from thawrec.evaluation.comparison import STRATEGIES
from thawrec.evaluation.report.charts import Axis

MARKUP = "<img src=x onerror=alert(1)>{{7*7}}"


@pytest.fixture
def evaluate_arguments(tmp_path):
    """Return the arguments for synthetic files that have markup in their names, item ids and titles."""
    events = generate_genre_events()
    rows = {
        "ratings": [
            {"user": event.user, "item": event.item + MARKUP, "rating": event.value}
            for event in events
            if type(event) is RatingEvent
        ],
        "social": [{"user": event.user, "friend": event.friend} for event in events if type(event) is LinkEvent],
        "items": [
            {"item": event.item + MARKUP, "title": f"<b>{event.item}"} for event in events if type(event) is ItemEvent
        ][::2],
    }
    arguments = ["evaluate"]
    for event_type, lines in rows.items():
        path = tmp_path / f"{event_type}{MARKUP}.jsonl"
        path.write_text("".join(json.dumps(line) + "\n" for line in lines))
        arguments += [f"--{event_type}", str(path)]
    return arguments


class ParsedPage(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text = [], []
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, dict(attrs)))

    def handle_data(self, data):
        self.text.append(data)


def test_tables_show_every_strategy_for_every_segment(evaluate_arguments, capsys):
    assert main(evaluate_arguments) == 0
    output = capsys.readouterr().out
    for title in ("no ratings", "a few ratings", "Warm users", "Rated-items nDCG", "RMSE"):
        assert title in output
    for name in STRATEGIES:
        assert len(re.findall(rf"^ +{name} +0\.\d+ ±0\.\d+", output, re.MULTILINE)) == 6


def test_json_has_the_released_fields_and_the_report_matches_it_and_escapes_markup(
    evaluate_arguments, tmp_path, capsys
):
    report = tmp_path / "report.html"
    assert main([*evaluate_arguments, "--json", "--strategy", "tosocial", "--report", str(report)]) == 0
    result, page = json.loads(capsys.readouterr().out), ParsedPage(report.read_text(encoding="utf-8"))
    strategies, prediction = result["groups"]["no_ratings"]["strategies"], result["prediction"]
    assert list(strategies) == ["tosocial", "popularity"]
    assert prediction["rmse"]["biased_factors"] < prediction["rmse"]["mf"] < prediction["rmse"]["running_mean"]

    assert list(result) == [
        "files",
        "scale",
        "settings",
        "k",
        "cut",
        "folds",
        "groups",
        "prediction",
        "cuts",
        "item_lists",
    ]
    assert list(result["groups"]["cold"]) == ["title", "users", "strategies"]
    assert list(strategies["tosocial"]) == ["ndcg", "recall", "coverage", "own_items_ndcg", "leads", "most_shown"]
    assert list(strategies["tosocial"]["own_items_ndcg"]["5"]) == ["mean", "low", "high", "users"]
    assert list(prediction) == ["ratings", "rmse", "diff", "rebuilds"]
    assert list(prediction["diff"][0]) == ["events", "diff", "threshold"]

    assert f"{strategies['tosocial']['ndcg']['mean']:.3f} " in page.text
    rebuild_markers = [attrs for tag, attrs in page.tags if tag == "span" and attrs.get("class") == "rebuild"]
    assert len(rebuild_markers) == len(prediction["rebuilds"]) > 3
    assert f"ratings{MARKUP}.jsonl" in page.text
    assert any(re.fullmatch(r"<b>sci-fi \d+", text) for text in page.text)
    assert any(re.fullmatch(r"sci-fi \d+" + re.escape(MARKUP), text) for text in page.text)
    assert not any(tag in ("img", "script") or {"src", "href"} & set(attrs) for tag, attrs in page.tags)
    assert "fan" not in "".join(page.text)


def test_timestamped_interactions_are_scored_by_time_steps_beside_the_baselines(tmp_path, capsys):
    clicks, report = tmp_path / "clicks.csv", tmp_path / "report.html"
    likes = [
        event for event in add_timestamps(generate_genre_events()) if type(event) is RatingEvent and event.value > 3
    ]
    clicks.write_text("user,item,ts\n" + "".join(f"{like.user},{like.item},{like.ts}\n" for like in likes))
    arguments = ["evaluate", "--interactions", str(clicks), "--strategy", "blend"]
    assert main([*arguments, "--json", "--report", str(report)]) == 0
    result = json.loads(capsys.readouterr().out)
    assert (len(result["cuts"]), result["cut"], result["folds"]) == (8, result["cuts"][0], 1)
    assert list(result["groups"]["cold"]["strategies"]) == ["blend", "popularity", "trending", "co-visitation"]
    assert "thawrec evaluation of clicks.csv" in ParsedPage(report.read_text(encoding="utf-8")).text
    assert main(arguments) == 0
    output = capsys.readouterr().out
    assert "8 time steps" in " ".join(output.split())
    assert "Rated-items" not in output
    assert "Cold users with a few ratings or interactions" in " ".join(output.split())
    assert "RMSE" not in output + report.read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("report", "expected_error"), [(None, "would overwrite"), ("no/such/directory.html", "existing directory")]
)
def test_invalid_report_path_is_rejected_before_loading(evaluate_arguments, report, expected_error, capsys):
    assert main([*evaluate_arguments, "--report", report or evaluate_arguments[2]]) == 1
    output = capsys.readouterr().err
    assert expected_error in output
    assert "accepted" not in output


@pytest.mark.parametrize(
    ("maximum", "last_tick", "tick_count"), [(0, 1, 6), (0.53, 0.6, 7), (1, 1, 6), (35497, 40000, 5)]
)
def test_an_axis_ends_on_a_round_number(maximum, last_tick, tick_count):
    ticks = Axis.from_maximum(maximum).ticks
    assert (ticks[0], ticks[-1], len(ticks)) == (0, pytest.approx(last_tick), tick_count)


def test_filmtrust_reproduces_the_published_rated_items_ndcg(public_data_directory, capsys):
    directory = public_data_directory / "filmtrust"
    arguments = [
        "evaluate",
        "--ratings",
        str(directory / "ratings.txt"),
        "--social",
        str(directory / "trust.txt"),
        "--directed",
    ]
    assert main([*arguments, "--strategy", "tosocial", "--json"]) == 0
    results = json.loads(capsys.readouterr().out)["groups"]["no_ratings"]["strategies"]
    tosocial, popularity = (
        [interval["mean"] for interval in result["own_items_ndcg"].values()] for result in results.values()
    )
    assert popularity == pytest.approx([0.819, 0.824, 0.832, 0.839], abs=0.005)
    assert tosocial == pytest.approx([0.859, 0.857, 0.860, 0.861], abs=0.01)
