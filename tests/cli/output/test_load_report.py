import pytest

from thawrec.cli.output.load_report import load_and_report_dataset
from thawrec.stream.files.settings import FileSettings


@pytest.mark.parametrize(("scale", "is_warning_expected"), [((1, 5), True), ((0, 1), False), (None, False)])
def test_a_scale_without_likes_causes_a_warning(scale, is_warning_expected, tmp_path, capsys):
    (clicks_path := tmp_path / "clicks.csv").write_text("user,item,rating\nzoe,dune,1\nfred,dune,1\n")
    load_and_report_dataset(FileSettings(ratings=clicks_path, scale=scale))
    assert ("none counts as a like" in capsys.readouterr().err) is is_warning_expected
