import pytest
from pydantic import SecretStr

from thawrec.stream.errors import ThawrecError
from thawrec.stream.settings import read_secret


def test_a_secret_file_overrides_the_variable_and_loses_only_trailing_newlines(tmp_path):
    (path := tmp_path / "secret").write_bytes(" pässword \r\n".encode())
    assert read_secret(SecretStr("variable"), path) == " pässword "
    assert read_secret(SecretStr("variable"), None) == "variable"
    assert read_secret(None, None) is None


def test_an_undecodable_secret_file_is_named_but_not_quoted(tmp_path):
    (path := tmp_path / "secret").write_bytes(b"hunter2\xe9")
    with pytest.raises(ThawrecError, match="is not valid UTF-8") as error_info:
        read_secret(None, path)
    assert str(path) in str(error_info.value) and "hunter2" not in str(error_info.value)
