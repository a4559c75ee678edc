import subprocess
import sys
import uuid
from contextlib import closing
from pathlib import Path

import pytest

from tests.servers import require_program, skip_or_fail
from tests.service.deployment import Deployment

EXAMPLES_DIRECTORY = Path(__file__).parents[2] / "examples"


def run_example(service, *command):
    result = subprocess.run(
        command, cwd=EXAMPLES_DIRECTORY, env=service.environment, capture_output=True, text=True, timeout=120
    )
    assert result.returncode == 0, result.stderr
    return result.stdout.splitlines()


@pytest.fixture(scope="module")
def service(kafka, redis_url, tmp_path_factory):
    namespace = f"test-{uuid.uuid4().hex[:12]}"
    with closing(Deployment(kafka, redis_url, namespace, tmp_path_factory.mktemp("examples"))) as service:
        run_example(service, sys.executable, "produce.py")
        service.spawn_replica("--checkpoint-seconds", 1)
        service.wait_until_settled(ratings=2, links=2, items=3)
        yield service


@pytest.fixture(params=["python", "node"])
def lookup_command(request):
    if request.param == "python":
        return sys.executable, "lookup.py"
    node = require_program("node")
    if not (EXAMPLES_DIRECTORY / "node_modules").is_dir():
        skip_or_fail("the Node example needs 'npm install' in examples/")
    return node, "lookup.mjs"


def test_the_lookup_prints_the_list_for_the_produced_events(service, lookup_command):
    heading, *lines = run_example(service, *lookup_command, "zoe")
    assert (heading, [line.split()[0] for line in lines]) == ("For zoe", ["i1", "i3"])
    assert run_example(service, *lookup_command, "zoe", "i1") == [heading, lines[1]]
    heading, *lines = run_example(service, *lookup_command, "unknown user")
    assert (heading, len(lines)) == ("Popular now", 3)


def test_the_screens_example_builds_every_screen(kafka, redis_url, namespace, tmp_path):
    with closing(Deployment(kafka, redis_url, namespace, tmp_path)) as service:
        run_example(service, sys.executable, "screens.py", "produce")
        service.spawn_replica()
        service.wait_until_settled(items=12)
        lines = run_example(service, sys.executable, "screens.py", "show")
    rows = {
        heading: titles.split(", ") for heading, _, titles in (line.strip().partition(": ") for line in lines) if titles
    }
    animated_films = {"Toy Story", "Up", "Cars", "Coco"}
    assert [line for line in lines if not line.startswith(" ")] == [
        "Home",
        "Product page of Alien",
        "Basket",
        "Child's profile",
    ]
    assert len(rows) == 8 and not set(rows["For you"]) & set(rows["More for you"])
    assert set(rows["Animation"]) == set(rows["For the child"]) == animated_films
    assert set(rows["More like this"]) == {"The Thing", "Psycho", "The Shining"}
    assert rows["Goes well with Up and Cars"][0] in {"Toy Story", "Coco"}


def test_status_and_inspect_read_the_running_service(service):
    assert "2 ratings, 2 one-way links, 2 users, 3 items" in service.run_command("status").stdout
    inspect_arguments = "inspect", "zoe", "--state-dir", service.directory / "state"
    service.wait_until(
        lambda: "friend fred" in service.run_command(*inspect_arguments, check=False).stdout,
        "a checkpoint with the link",
    )
