import re

from tests.support.records import get_interaction_rows
from thawrec.cli.main import main
from thawrec.producers.synthetic.dataset import SyntheticDataset
from thawrec.stream.files.loader import load_dataset
from thawrec.stream.files.settings import FileSettings
from thawrec.stream.settings import EVENT_TYPES


def test_the_walkthrough_shows_rebuilds_a_changing_list_and_ranking_quality(capsys):
    assert main(["demo"]) == 0
    sections = re.split(r"\n\d\. ", capsys.readouterr().out)
    introduction, rebuild_section, new_user_section, visitor_section, quality_section = sections
    assert "generated" in introduction

    crossings = re.findall(r"^ +\d+ +\d+ +(\d+) +(\d+) +\d+ *$", rebuild_section.replace(",", ""), re.M)
    assert crossings and all(int(diff) >= int(threshold) for diff, threshold in crossings)

    default_list, list_after_link, list_after_rating = (
        re.findall(r"^  (.+?)  +(.+?)  +\w+$", paragraph, re.M) for paragraph in new_user_section.split("\n\n")[1:]
    )
    friend_genre = re.search(r"who likes (.+)\.", new_user_section)[1].capitalize()
    assert (
        [genre for _, genre in list_after_link].count(friend_genre)
        >= 3
        > [genre for _, genre in default_list].count(friend_genre)
    )
    assert len(list_after_rating) == 5 and list_after_link[0] not in list_after_rating

    viewed_genre = re.search(r"of the genre (.+?),", visitor_section)[1].capitalize()
    assert re.findall(r"^  .+?  +(.+?)  +\w+$", visitor_section, re.M).count(viewed_genre) >= 3

    ndcg = dict(re.findall(r"^ +(\w+) +(0\.\d+) ±", quality_section, re.M))
    assert float(ndcg["blend"]) > 1.5 * float(ndcg["popularity"])


def test_the_written_files_load_as_the_synthetic_dataset(tmp_path):
    assert main(["demo", "--write", str(tmp_path / "new")]) == main(["demo", "--write", str(tmp_path / "new")]) == 0
    files = {event_type: tmp_path / "new" / f"{event_type}.jsonl" for event_type in EVENT_TYPES}
    loaded, generated = load_dataset(FileSettings(**files)).batch, SyntheticDataset().to_event_batch()
    generated.interactions = SyntheticDataset().generate_interactions()
    assert get_interaction_rows(loaded) == get_interaction_rows(generated)
    assert (len(loaded), loaded.users, loaded.items) == (len(generated), generated.users, generated.items)
    assert (
        list(loaded.ratings.item) == list(generated.ratings.item) and (loaded.ratings.ts == generated.ratings.ts).all()
    )


def test_writing_never_overwrites_other_data(tmp_path, capsys):
    (existing_path := tmp_path / "ratings.jsonl").write_text("user data")
    assert main(["demo", "--write", str(tmp_path)]) == 1
    assert "exists" in capsys.readouterr().err
    assert (list(tmp_path.iterdir()), existing_path.read_text()) == ([existing_path], "user data")
