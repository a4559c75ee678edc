"""Checks of the Dockerfile and .dockerignore that need no container engine."""

import json
import re
import sys
from pathlib import Path

from scripts.stack.programs import run_command

ROOT = Path(__file__).parents[2]
DOCKERFILE = (ROOT / "Dockerfile").read_text()


def test_precompile_step_caches_every_kernel_of_the_service(tmp_path):
    (module_name,) = re.findall(r"^RUN python -m (thawrec\S*)$", DOCKERFILE, re.M)
    assert run_command(sys.executable, "-m", module_name, cwd=tmp_path) == ""
    report = json.loads(run_command(sys.executable, "-m", "tests.deploy.kernel_report", module_name, cwd=ROOT))
    assert report["loaded"]
    assert (report["omitted"], report["compiled"]) == ([], [])


def test_image_uses_the_projects_python_version():
    assert re.findall(r"^FROM python:([\d.]+)", DOCKERFILE, re.M) == (ROOT / ".python-version").read_text().split()


def test_image_installs_the_registry_extra_at_pinned_versions():
    (pins_path,) = re.findall(r"pip install --constraint /src/(\S+) '/src\[registry\]'$", DOCKERFILE, re.M)
    assert "confluent-kafka==" in (ROOT / pins_path).read_text()


def test_build_context_includes_every_directory_and_document():
    """.dockerignore is an allowlist, so the tests image would silently lack a new top-level directory or document."""
    allowed = set(re.findall(r"^!(.*)", (ROOT / ".dockerignore").read_text(), re.M))
    ignored = set(re.findall(r"^/?([^*./\n]+)/$", (ROOT / ".gitignore").read_text(), re.M))
    directories = {path.name for path in ROOT.glob("[!.]*/") if path.suffix != ".egg-info"} - ignored
    assert {*directories, *(path.name for path in ROOT.glob("*.md")), ".python-version"} <= allowed
