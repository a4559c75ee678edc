"""The wheel contains the whole product, and runs outside the checkout with only its declared dependencies."""

import ast
import shutil
import sys
import tomllib
import zipfile
from importlib.metadata import packages_distributions
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from scripts.stack.programs import run_command

ROOT = Path(__file__).parents[2]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())
PACKAGE_DIRECTORIES = list(PROJECT["tool"]["setuptools"]["package-dir"].values())
REGISTRY_EXTRA_PATHS = {
    ROOT / "stream/registry" / f"{name}.py"
    for name in ("avro_decoder", "protobuf_decoder", "protobuf_schema", "schema_loader")
}
"""The only modules that may import the packages of the extra `registry`."""


def read_pins(name):
    lines = (ROOT / "requirements" / f"{name}.txt").read_text().splitlines()
    pinned = [Requirement(line) for line in lines if not line.startswith("#")]
    return {pin.name: next(iter(pin.specifier)).version for pin in pinned if not pin.marker or pin.marker.evaluate()}


@pytest.fixture(scope="module")
def wheel_and_files(tmp_path_factory):
    """The wheel, built from the source distribution, and the relative paths of its source files."""
    source = tmp_path_factory.mktemp("source")
    for directory in PACKAGE_DIRECTORIES:
        shutil.copytree(ROOT / directory, source / directory, ignore=shutil.ignore_patterns("__pycache__", ".*"))
    files = {path.relative_to(source).as_posix() for path in source.rglob("*") if path.is_file()}
    for path in [ROOT / "pyproject.toml", ROOT / "README.md", *ROOT.glob("LICENSE*")]:
        shutil.copy(path, source)
    run_command(sys.executable, "-m", "build", "--no-isolation", cwd=source)
    return next(source.glob("dist/*.whl")), files


def test_wheel_contains_exactly_the_source_files(wheel_and_files):
    wheel, files = wheel_and_files
    with zipfile.ZipFile(wheel) as archive:
        assert {name for name in archive.namelist() if ".dist-info/" not in name} == {f"thawrec/{f}" for f in files}


def test_wheel_runs_demo_outside_checkout(wheel_and_files, tmp_path):
    python = tmp_path / "venv/bin/python"
    run_command(sys.executable, "-m", "venv", "--without-pip", tmp_path / "venv")
    run_command(
        sys.executable, "-m", "pip", "--python", python, "install", "--no-deps", "--no-index", wheel_and_files[0]
    )
    site_packages = next(tmp_path.glob("venv/lib/*/site-packages"))
    # This exposes the dependencies but not the checkout, because .pth files are not processed recursively.
    (site_packages / "dependencies.pth").write_text(
        "\n".join(path for path in sys.path if path.endswith("site-packages"))
    )
    # Reuse compiled kernels. Cache entries are keyed by a hash of their source.
    for path in (path for directory in PACKAGE_DIRECTORIES for path in (ROOT / directory).rglob("*.nb[ic]")):
        target = site_packages / "thawrec" / path.relative_to(ROOT)
        target.parent.mkdir(exist_ok=True, parents=True)
        path.copy(target)
    assert str(tmp_path) in run_command(python, "-c", "import thawrec.cli as cli; print(cli.__file__)", cwd=tmp_path)
    assert "Recommender" in run_command(python, "-c", "from thawrec.api import *; print(Recommender)", cwd=tmp_path)
    assert "popularity" in run_command(python.with_name("thawrec"), "demo", cwd=tmp_path).lower()


def find_third_party_imports(path):
    imported = set()
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            imported |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom) and node.level == 0:
            imported.add(node.module)
    return {name.partition(".")[0] for name in imported} - sys.stdlib_module_names


def find_provided_modules(distributions):
    providers = packages_distributions().items()
    return {module for module, names in providers if not set(map(canonicalize_name, names)).isdisjoint(distributions)}


def test_source_imports_only_runtime_dependencies():
    runtime_modules = find_provided_modules(read_pins("run"))
    registry_extra = PROJECT["project"]["optional-dependencies"]["registry"]
    registry_modules = find_provided_modules({Requirement(requirement).name for requirement in registry_extra})
    for path in (path for directory in PACKAGE_DIRECTORIES for path in (ROOT / directory).rglob("*.py")):
        allowed_modules = runtime_modules | registry_modules if path in REGISTRY_EXTRA_PATHS else runtime_modules
        assert find_third_party_imports(path) <= allowed_modules, path


@pytest.mark.parametrize("name", ["run", "dev", "bench"])
def test_pins_satisfy_project_requirements(name):
    pinned = read_pins(name)
    for requirement in map(
        Requirement, PROJECT["project"]["dependencies"] + PROJECT["dependency-groups"].get(name, [])
    ):
        assert pinned.get(canonicalize_name(requirement.name)), f"{requirement} has no pin: run `make pins`"
        assert pinned[canonicalize_name(requirement.name)] in requirement.specifier, (
            f"{requirement} is not met: run `make pins`"
        )
    assert read_pins("run").items() <= pinned.items()
