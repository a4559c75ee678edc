import pytest

from thawrec.stream.files.loader import load_dataset
from thawrec.stream.files.settings import FileSettings


@pytest.fixture(scope="session")
def load_text(tmp_path_factory):
    """A function that writes text or bytes to a file and loads it as `event_type`."""
    directory = tmp_path_factory.mktemp("files")

    def load_text(content, event_type="ratings", name="file.txt", **settings):
        (directory / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return load_dataset(FileSettings(**{event_type: directory / name}, **settings))

    return load_text
