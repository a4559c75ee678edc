import json
import subprocess
import sys
from contextlib import closing

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.redis_lists import make_payload
from thawrec.cli.main import main
from thawrec.stream.redis.reader import Reader
from thawrec.stream.redis.settings import RedisSettings
from thawrec.stream.redis.stored_lists import decode_list, filter_list
from thawrec.stream.redis.writer import RedisWriter


def make_list(*items):
    return decode_list(make_payload(*items), is_fallback=False)


@pytest.fixture
def writer(redis_url, namespace):
    with closing(RedisWriter(RedisSettings(redis=redis_url, namespace=namespace))) as writer:
        yield writer
        writer.clear()


def test_unknown_user_gets_default_list_with_fallback_flag(writer, redis_url, namespace):
    with Reader(redis_url, namespace) as reader:
        assert (reader.get("zoe")["items"], reader.get("zoe")["fallback"]) == ([], True)
        writer.write_default(make_payload("a", "b", "7"), 1)
        writer.write_lists(["42", "empty"], [make_payload("c"), make_payload()], 1)
        assert reader.get(42) == json.loads(make_payload("c")) | {"clock": 1, "fallback": False}
        assert (reader.get("empty")["items"], reader.get("empty")["fallback"]) == ([], False)
        for unknown_user_id in ("042", "", "*", "\ud800", "x" * 100_000):
            recommendations = reader.get(unknown_user_id, exclude=["a", 7])
            assert (recommendations["items"], recommendations["fallback"]) == (["b"], True)


@given(st.lists(st.text(max_size=1), unique=True), st.none() | st.integers(0, 9), st.lists(st.text(max_size=1)))
def test_k_is_applied_after_exclusion(items, k, exclude):
    recommendations = filter_list(make_list(*items), k, exclude + items[::3])
    expected = [(item, -rank, f"r-{item}") for rank, item in enumerate(items) if item not in exclude + items[::3]][:k]
    assert (
        list(zip(recommendations["items"], recommendations["scores"], recommendations["reasons"], strict=True))
        == expected
    )


def test_string_exclude_is_one_id_and_negative_k_is_rejected():
    assert filter_list(make_list("a", "ab", "b"), None, "ab")["items"] == ["a", "b"]
    assert filter_list(make_list("a", "b"), 1, ())["reasons"] == ["r-a"]
    with pytest.raises(ValueError, match="negative"):
        filter_list(make_list("a"), -1, ())


def test_reader_imports_no_large_dependency():
    code = "import sys, thawrec.stream.redis.async_reader; print(*sys.modules)"
    loaded_modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"numba", "numpy", "river", "pyarrow", "kafka", "pydantic"} & set(loaded_modules)


def test_get_command_prints_table_or_json(writer, redis_url, namespace, capsys):
    command = ["--redis", redis_url, "--namespace", namespace]
    assert main(["get", "zoe", *command]) == 1
    assert "thawrec consume" in capsys.readouterr().err
    writer.write_lists(["zoe"], [make_payload("i1", "i2")], 1)
    writer.write_default(make_payload("i3"), 1)
    writer.write_titles({"i1": "[bold]Algebra\x1b"})
    assert main(["get", "zoe", *command]) == 0
    assert ["1", "i1", "[bold]Algebra\\x1b", "r-i1", "0"] in map(str.split, capsys.readouterr().out.splitlines())
    assert main(["get", "fred", *command]) == 0
    assert "default" in capsys.readouterr().out
    assert main(["get", "zoe", "--json", "--top-k", "1", *command]) == 0
    assert json.loads(capsys.readouterr().out)["items"] == ["i1"]
