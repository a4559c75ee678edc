"""Each format of a file gives the same events as the canonical one, or an error with the cause and the line."""

import io
import json
import zipfile
from compression import bz2, gzip, lzma, zstd
from datetime import datetime, timedelta, timezone

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.support.records import get_link_rows, get_rating_rows
from thawrec.stream.errors import ThawrecError

ROWS = "zoé,007,4.5,1601856000\n42,i2,3,1601942400\n42,i3,1.5,1602028800\n"
CANONICAL = "user,item,rating,ts\n" + ROWS
EXPECTED = [("zoé", "007", 4.5, 1601856000000), ("42", "i2", 3, 1601942400000), ("42", "i3", 1.5, 1602028800000)]


def with_dates(template):
    return (
        CANONICAL.replace("1601856000", template % 5)
        .replace("1601942400", template % 6)
        .replace("1602028800", template % 7)
    )


def map_lines(transform, text=CANONICAL):
    return "".join(transform(line.split(",")) + "\n" for line in text.splitlines())


def compress_zip(*names):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name in names:
            archive.writestr(zipfile.ZipInfo(name), CANONICAL)
    return buffer.getvalue()


def write_parquet(rows):
    buffer = io.BytesIO()
    pq.write_table(pa.Table.from_pylist(rows), buffer)
    return buffer.getvalue()


EVENTS = [{"user_id": user, "movieId": item, "stars": value, "timestamp": ts} for user, item, value, ts in EXPECTED]
FORMATS = {
    "canonical": CANONICAL,
    **{
        f"separator {separator!r}": CANONICAL.replace(",", separator)
        for separator in ["\t", ";", " ", "   ", "::", "|", " , "]
    },
    **{f"no header {separator!r}": ROWS.replace(",", separator) for separator in [",", "\t", ";", " ", "::"]},
    **{
        f"decimal commas {separator!r}": ROWS.replace(",", separator).replace(".", ",")
        for separator in ["\t", ";", " "]
    },
    "quoted decimal commas": CANONICAL.replace("4.5", '"4,5"'),
    "aliases": "User-ID,movieId,Stars,Created At\n" + ROWS,
    "names with spaces": "User ID\tProduct ID\tRating\tDate\n" + ROWS.replace(",", "\t"),
    "another order": map_lines(lambda cells: ",".join(reversed(cells))),
    "an index column": ",user,item,rating,ts\n" + map_lines(lambda cells: ",".join(["9", *cells]), ROWS),
    "BOM and CRLF": "\ufeff" + CANONICAL.replace("\n", "\r\n"),
    "CR": CANONICAL.replace("\n", "\r"),
    "no last newline": CANONICAL.strip(),
    "preamble": "Ratings by user and item\n\nExported, 2020\n" + CANONICAL,
    "preamble that fills the row": "User,,,\n" + CANONICAL,
    "preamble and no header": "# ratings, by user, 2020\nMy export\n" + ROWS,
    "preamble and spaces": "user ratings by item and date\n" + CANONICAL.replace(",", " "),
    "Excel's hint": "sep=;\n" + CANONICAL.replace(",", ";"),
    "empty rows": "\n" + CANONICAL.replace("\n", "\n\n,,,\n  \n"),
    "trailing separators": map_lines(lambda cells: ",".join([*cells, ""])),
    "trailing separators and no header": ROWS.replace("\n", ",\n"),
    "empty column": map_lines(lambda cells: ",".join(["", *cells])),
    "header repeated": CANONICAL + "user,item,rating,ts\n",
    "all quoted": map_lines(lambda cells: ",".join(f'"{cell}"' for cell in cells)),
    "quoted with spaces": map_lines(lambda cells: " ".join(f'"{cell}"' for cell in cells)),
    "review over lines": CANONICAL.replace("ts\n", "ts,review\n").replace("400\n", '400,"so ""good"",\n1,2,3"\n'),
    "milliseconds": CANONICAL.replace("00\n", "00000\n"),
    **{
        template: with_dates(template)
        for template in ["2020-10-0%d", "2020100%d", "2020/10/0%d", "2020-10-0%d 00:00:00 UTC"]
    },
    **{template: with_dates(template) for template in ["2020-10-0%dT00:00:00Z", "2020-10-0%d 02:00:00+02:00"]},
    "microseconds": CANONICAL.replace("00\n", "00000000\n"),
    "nanoseconds": CANONICAL.replace("00\n", "00000000000\n"),
    **{
        template: with_dates(template) for template in ["2020100%d000000", "2020100%d0000", "2020/10/%d", "%d Oct 2020"]
    },
    "typed header": "user_id:token\titem_id:token\trating:float\ttimestamp:float\n" + ROWS.replace(",", "\t"),
    "comments": "# user, item and rating\n"
    + CANONICAL.replace("\n42", '\n# a 5" comment, with, many, cells, here\n#x\n42'),
    "comments and no header": "% 3 3\n" + ROWS.replace(",", " ") + "% the end\n",
    "header in a comment": "# item user rating ts\n"
    + map_lines(lambda cells: " ".join([cells[1], cells[0], *cells[2:]]), ROWS),
    "empty updated_at": "user,item,rating,created_at,updated_at\nzoé,007,4.5,2020-10-05,\n"
    "42,i2,3,2020-01-01,2020-10-06\n42,i3,1.5,2020-10-07,NULL\n",
    "JSON aliases": "// an export\n" + "\n".join(map(json.dumps, EVENTS)),
    "JSON quoted numbers": "\n".join(json.dumps({key: str(value) for key, value in event.items()}) for event in EVENTS),
    "Markdown fence": f"```csv\n{CANONICAL}```\n",
    "JSON in a Markdown fence": "\n".join(["```json", *map(json.dumps, EVENTS), "```"]),
    "JSON array": json.dumps(EVENTS),
    "pretty-printed JSON array": json.dumps(EVENTS, indent=2),
    "pretty-printed JSON objects": "\n".join(json.dumps(event, indent=2) for event in EVENTS),
    "unsorted": "".join(reversed(ROWS.splitlines(keepends=True))),
    "JSON Lines": "\ufeff\n"
    + map_lines(lambda cells: '{{"user": "{}", "item": "{}", "rating": {}, "ts": {}}}\r'.format(*cells), ROWS),
}


@pytest.mark.parametrize("file_format", FORMATS)
def test_formats_give_same_events(load_text, file_format):
    dataset = load_text(FORMATS[file_format])
    assert (get_rating_rows(dataset.batch), dataset.reports[0].format_errors()) == (EXPECTED, [])


@pytest.mark.parametrize(
    ("content", "settings"),
    [
        (gzip.compress(CANONICAL.encode(), mtime=0), {"name": "file.csv.gz"}),
        (bz2.compress(CANONICAL.encode()), {"name": "file.csv.bz2"}),
        (lzma.compress(CANONICAL.encode()), {"name": "file.csv.xz"}),
        (zstd.compress(CANONICAL.encode()), {"name": "file.csv.zst"}),
        (pa.compress(CANONICAL.encode(), "lz4", asbytes=True), {"name": "file.csv.lz4"}),
        (compress_zip("ratings.csv"), {"name": "file.zip"}),
        (write_parquet(EVENTS), {"name": "file.parquet"}),
        (
            write_parquet(
                [
                    event
                    | {"timestamp": datetime.fromtimestamp(event["timestamp"] / 1000, timezone(timedelta(hours=2)))}
                    for event in EVENTS
                ]
            ),
            {"name": "file.parquet"},
        ),
        (
            json.dumps([event | {"timestamp": f"{day}.10.2020"} for day, event in enumerate(EVENTS, 5)]),
            {"date_format": "%d.%m.%Y"},
        ),
        ("a,b,item,rating,ts\nNULL," + ROWS.replace("\n42,", "\n42,other,"), {"map": "ratings.user=a ratings.user=b"}),
        (CANONICAL.encode("utf-16"), {"encoding": "utf-16"}),
        (CANONICAL.encode("cp1252"), {"encoding": "cp1252"}),
        (with_dates("0%d-10-2020"), {"date_format": "%d-%m-%Y"}),
        ("who,book.isbn,rating,ts\n" + ROWS, {"map": "ratings.user=who ratings.item=book.isbn"}),
        ("a,b,c,d\n" + ROWS, {"map": "ratings.user=1 ratings.item=2 ratings.rating=3 ratings.ts=4"}),
        (
            map_lines(lambda cells: ",".join([*cells[:2], "8", *cells[2:]]), ROWS),
            {"map": "ratings.rating=4 ratings.ts=5"},
        ),
    ],
    ids=lambda value: "content" if isinstance(value, bytes) else None,
)
def test_formats_that_need_a_setting(load_text, content, settings):
    assert get_rating_rows(load_text(content, **settings).batch) == EXPECTED


@pytest.mark.parametrize(
    ("content", "settings", "message"),
    [
        (with_dates("0%d-10-2020"), {}, r"lines 2, 3, 4: ts: .*--date-format.*'05-10-2020'"),
        (with_dates("4410%d"), {}, "spreadsheet's day numbers"),
        (CANONICAL.replace(".", ","), {}, "lines 2, 4: has over 4 cells"),
        ("a,b,c,d\n" + ROWS, {}, r"line 1: cannot tell which column is the user.*--map ratings.user="),
        ("user,item,rating,rating\n" + ROWS, {}, "two columns are named 'rating'"),
        ("1,2,3,4,5,6\n", {}, "cannot tell which column"),
        (CANONICAL, {"map": "ratings.ts=when"}, "--map ratings.ts names 'when'"),
        (CANONICAL, {"deleted_if": "ratings.op=d"}, "--deleted-if names 'op'"),
        (CANONICAL.encode("utf-16"), {}, "--encoding utf-16"),
        (CANONICAL.encode("cp1252"), {"max_rejected": 0}, "line 2: is not UTF-8"),
        (gzip.compress(CANONICAL.encode(), mtime=0)[:-9], {"name": "cut.gz"}, "cannot read .*cut.gz"),
        ('[\n {"user": 1},\n {"user" 2}\n]', {}, "line 3: invalid JSON"),
        (json.dumps(EVENTS)[:-1], {}, "array is not closed"),
        (compress_zip("a.csv", "b.csv"), {"name": "file.zip"}, "holds 2 files"),
        *((CANONICAL, {"name": f"file.{suffix}"}, "cannot read") for suffix in ["bz2", "xz", "zst", "lz4", "parquet"]),
        ("hello\n", {}, "line 1: expected user, item, rating"),
        ("", {}, "no events"),
        ("user,item,rating\n", {}, "no events"),
    ],
)
def test_unreadable_file_raises_descriptive_error(load_text, content, settings, message):
    with pytest.raises(ThawrecError, match=message):
        load_text(content, **settings)


@pytest.mark.parametrize(
    ("content", "settings", "link"),
    [
        ("1.0,2.0", {}, ("1", "2", 1, True, 0)),
        ("user,friend,deleted\na,b,live", {"deleted_if": "social.deleted=gone"}, ("a", "b", 1, True, 0)),
        ("zoe fred", {}, ("zoe", "fred", 1, True, 0)),
        ("1 2 0.5", {"directed": True}, ("1", "2", 0.5, False, 0)),
        ("1 2 1601856000", {}, ("1", "2", 1, True, 1601856000000)),
        ("# FromNodeId\tToNodeId\n1\t2", {}, ("1", "2", 1, True, 0)),
        ("followee_id,follower_id\nfred,zoe", {}, ("zoe", "fred", 1, True, 0)),
        ("user,friend,mutual\nzoe,fred,YES", {"directed": True}, ("zoe", "fred", 1, True, 0)),
        (
            "user,friend,status\nzoe,fred,ended",
            {"deleted_if": "social.status=ended"},
            ("zoe", "fred", "deleted", True, 0),
        ),
        ('{"user": "zoe", "friend": 2}', {"directed": True}, ("zoe", "2", 1, False, 0)),
    ],
)
def test_link_formats(load_text, content, settings, link):
    assert get_link_rows(load_text(content, "social", **settings).batch) == [link]


@pytest.mark.parametrize(
    "content",
    [
        'movieId,title,genres\n01,"Up, ""Up""",Kids|Film > Comedy\n',
        '"id";"title";"genres"\n"01";"Up, \\"Up\\"";"Kids|Film > Comedy"\n',
        'id,title,genres\n01,"Up, ""Up""","Kids, Film > Comedy"\n',
        "id\ttitle\tgenres\n01\tUp, \"Up\"\t['Kids', 'Film > Comedy']\n",
        'id\ttitle\tgenres\n01\tUp, "Up"\t{Kids,"Film > Comedy"}\n',
        'id\ttitle\tgenre\n01\tUp, "Up"\tKids\n01\tUp, "Up"\tFilm > Comedy\n',
        json.dumps({"id": "01", "name": 'Up, "Up"', "genres": ["Kids", "Film > Comedy"]}),
        json.dumps([{"id": "01", "name": 'Up, "Up"', "genre": genre} for genre in ["Kids", "Film > Comedy"]]),
        "id::title::genres\n01::Up, \"Up\"::[{'id': 1, 'name': 'Kids'}, {'id': 2, 'name': 'Film > Comedy'}]\n",
        '01::Up, "Up"::Kids|Film > Comedy\n',
        'id\tname\tcategories\n01\tUp, "Up"\t[["Kids"], ["Film", "Comedy"]]\n',
    ],
)
def test_item_formats(load_text, content):
    (item,) = load_text(content, "items").batch.items
    assert (item.id, item.fields) == ("01", {"title": 'Up, "Up"', "categories": [["Kids"], ["Film", "Comedy"]]})


def test_parquet_lists_and_structs(load_text):
    content = write_parquet(
        [{"id": 7, "attributes": {"age": 25}, "interests": ["A"], "city": None, "email": "a@b.org"}]
    )
    (user,) = load_text(content, "users", name="file.parquet").batch.users
    assert (user.id, user.fields) == ("7", {"attributes": {"age": "25"}, "interests": [["A"]]})


def test_wide_item_file_without_header_gives_titles(load_text):
    items = load_text("1|Up, Up|01-Jan-1999||0|1\n2|Down, Down|02-Jan-1999||1|1\n", "items").batch.items
    assert [(item.id, item.fields) for item in items] == [("1", {"title": "Up, Up"}), ("2", {"title": "Down, Down"})]


def test_a_title_may_start_with_a_quote(load_text):
    assert load_text('item\ttitle\n1\t"Weird Al" Live\n', "items").batch.items[0].fields == {"title": '"Weird Al" Live'}


def test_other_user_columns_become_attributes(load_text):
    text = "id,age,city,interests,perception\nzoe,25,,Books|Games,0.1|0.7\n"
    fields = {"attributes": {"age": "25"}, "interests": [["Books"], ["Games"]], "perception": [0.1, 0.7]}
    assert load_text(text, "users").batch.users[0].fields == fields
    mapped_dataset = load_text("id,age,email\nzoe,25,z@example.org\n", "users", map="users.attributes.years=age")
    assert mapped_dataset.batch.users[0].fields == {"attributes": {"years": "25"}}


@pytest.mark.parametrize("content", ["user\nzoe\nNA\n", "zoe\nNA\n"])
def test_single_column_of_users(load_text, content):
    assert [user.id for user in load_text(content, "users").batch.users] == ["zoe", "NA"]


@pytest.mark.parametrize(
    ("text", "expected_users"),
    [
        ("user,town\nprofile,p\n", ["profile"]),
        ("user,town\nzoe,Zurich\nann,Bern\n", ["zoe", "ann"]),
        ("town;User ID\nZurich;zoe\n", ["zoe"]),
        ("customer\ttown\nzoe\tZurich\n", ["zoe"]),
        ("id,q1\nu1,5\nu2,3\n", ["u1", "u2"]),
        ("zoe,customer\nann,staff\n", ["zoe", "ann"]),
        ("zoe,user\nann,user\n", ["zoe", "ann"]),
        ("user,25\nann,31\n", ["user", "ann"]),
    ],
)
def test_a_header_is_recognized_by_its_id_column_alone(load_text, text, expected_users):
    assert [event.id for event in load_text(text, "users").batch.users] == expected_users


def test_an_items_header_is_recognized_by_its_id_column_alone(load_text):
    assert [event.id for event in load_text("item,label\nup,Up\n", "items").batch.items] == ["up"]
