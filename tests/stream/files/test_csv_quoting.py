import pytest

from thawrec.stream.files import block_reader


def get_titles(dataset):
    assert dataset.reports[0].format_errors() == []
    return [item.fields["title"] for item in dataset.batch.items]


@pytest.mark.parametrize("chunk_chars", [16, 1 << 20])
@pytest.mark.parametrize("separator", ",\t")
@pytest.mark.parametrize("titles", [['"Best', "Plain", "Other", 'Fits 15"'], ['"Best', 'Fits 15"'], ['"Best', "Plain"]])
def test_unmatched_quotes_do_not_join_rows(load_text, monkeypatch, chunk_chars, separator, titles):
    monkeypatch.setattr(block_reader, "CHUNK_CHARS", chunk_chars)
    rows = [["item", "title", "year"], *([f"i{index}", title, "1999"] for index, title in enumerate(titles))]
    assert get_titles(load_text("\n".join(map(separator.join, rows)), "items")) == titles


def test_unmatched_quotes_in_last_column_do_not_join_rows(load_text):
    assert len(load_text('user,item,rating,review\na,1,5,"Best\nb,1,4,good\nc,2,1,15"\n').batch) == 3


@pytest.mark.parametrize("chunk_chars", [32, 1 << 20])
def test_multiline_cell_may_contain_separators_and_comment_markers(load_text, monkeypatch, chunk_chars):
    monkeypatch.setattr(block_reader, "CHUNK_CHARS", chunk_chars)
    dataset = load_text("user,item,rating,review\n" + 'a,1,5,"Good\nfast, cheap, light, red\n# 1 for me"\n' * 9)
    assert (len(dataset.batch), dataset.reports[0].rejected_count) == (9, 0)


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        (r'"The \"Best\" Of; Times"', 'The "Best" Of; Times'),
        (r'"15\""', '15"'),
        (r'"a \"b\"; c"', 'a "b"; c'),
        ('"Say \\"Hello\\"\nagain"', 'Say "Hello"\nagain'),
        (r"One\; Two", "One; Two"),
        (r'"C:\dir\"', "C:\\dir\\"),
        ("C:\\dir\\", "C:\\dir\\"),
    ],
)
def test_backslash_escapes(load_text, cell, expected):
    assert get_titles(load_text(f'item;title;author\n1;{cell};"A"\n2;"Plain";"B"\n', "items")) == [expected, "Plain"]


def test_id_may_start_with_a_hash(load_text):
    assert list(load_text("user,item,rating\n#1fan,i,5\n# a comment\n").batch.ratings.user) == ["#1fan"]
