"""Pins the imports that release 0.1.0 documents."""

import pkgutil
import subprocess
import sys

import pytest

from thawrec.stream import errors

RELEASED_IMPORTS = (
    "thawrec.models:BiasedMF",
    "thawrec.producers:InvalidEvent",
    "thawrec.producers:Producer",
    "thawrec.stream.errors:Unavailable",
    "thawrec.stream.redis.async_reader:AsyncReader",
    "thawrec.stream.redis.reader:Reader",
)


@pytest.mark.parametrize("import_path", RELEASED_IMPORTS)
def test_a_released_class_is_importable(import_path):
    assert isinstance(pkgutil.resolve_name(import_path), type)


def test_the_released_name_of_unavailable_error_is_an_alias():
    assert errors.Unavailable is errors.UnavailableError


def test_importing_the_model_settings_does_not_load_the_estimator():
    program = "import sys, thawrec.models.settings; print(*sys.modules)"
    loaded_modules = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert not {"numba", "river"} & set(loaded_modules)
