"""The compose file is valid, and its services' commands and environment variables work as local processes."""

import json
import os
import re
import signal
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import httpx
import pytest
import redis

from scripts.stack import HOST, Kafka, find_free_port
from scripts.stack.kafka import run_kafka_tool
from tests.servers import require_program

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def services():
    command = [
        require_program("docker-compose"),
        "--env-file",
        os.devnull,
        "--profile",
        "tests",
        "config",
        "--format=json",
    ]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")
    return json.loads(result.stdout)["services"]


def test_ports_are_published_on_loopback_only(services):
    assert {port["host_ip"] for service in services.values() for port in service.get("ports", [])} == {HOST}


def test_long_running_services_have_health_checks(services):
    checked_services = {name for name, service in services.items() if "healthcheck" in service}
    assert checked_services == set(services) - {"producer", "tests"}


def test_consumer_service_is_scalable(services):
    consumer = services["consumer"]
    assert not {"container_name", "hostname", "ports"} & set(consumer)
    assert [volume["target"] for volume in consumer["volumes"]] == [consumer["environment"]["THAWREC_STATE_DIR"]]


def test_build_targets_run_as_non_root(services):
    stages = dict(re.findall(r"^FROM \S+ AS (\w+)$(.*?)(?=^FROM|\Z)", (ROOT / "Dockerfile").read_text(), re.M | re.S))
    for service in services.values():
        if "build" in service:
            assert re.findall(r"^USER (\S+)", stages[service["build"]["target"]], re.M)[-1] not in {"root", "0"}


class LocalEngine:
    """Replaces the container engine: runs services as local processes, on loopback addresses and free ports."""

    def __init__(self, services, directory, stack, start_server):
        self.services, self.directory, self.stack = services, directory, stack
        self.start_server = start_server
        self.ports = {port: find_free_port() for port in ("9092", "19092", "19093", "8000")}
        self.replacements = {"/var/lib/thawrec": str(directory / "state")}

    def localize(self, text, ports=None):
        ports = self.ports | (ports or {})
        text = re.sub(r"0\.0\.0\.0|\bkafka(?=:)", HOST, text)
        return self.replacements.get(text) or re.sub(r"\d+", lambda match: str(ports.get(match[0], match[0])), text)

    def start_kafka(self):
        variables = dict(self.services["kafka"]["environment"])
        del variables["KAFKA_LOG_DIRS"]
        cluster_id = variables.pop("CLUSTER_ID")
        settings = {name.lower().replace("_", ".")[6:]: self.localize(value) for name, value in variables.items()}

        def create_kafka(directory):
            kafka = Kafka(directory, port=self.ports["9092"])
            kafka.cluster_id, kafka.settings = cluster_id, settings
            return kafka

        return self.start_server(create_kafka)

    def start_service(self, name, ports=None, **overrides):
        service = self.services[name]
        variables = {key: self.localize(value, ports) for key, value in service["environment"].items()}
        path = os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()])
        command = [*(service.get("entrypoint") or ["thawrec"]), *service["command"]]
        environment = os.environ | variables | {"PATH": path} | overrides
        process = self.stack.enter_context(subprocess.Popen(command, cwd=self.directory, env=environment))
        self.stack.callback(process.kill)
        return process

    def is_healthy(self, name, process, ports=None):
        if process.poll() is not None:
            pytest.fail(f"{name} exited with {process.returncode}")
        _, _python, *arguments = self.services[name]["healthcheck"]["test"]
        check = [sys.executable, *(self.localize(argument, ports) for argument in arguments)]
        return subprocess.run(check, capture_output=True).returncode == 0


@pytest.fixture
def engine(services, tmp_path, start_server):
    with ExitStack() as stack:
        yield LocalEngine(services, tmp_path, stack, start_server)


def test_broker_starts_with_compose_environment(engine):
    kafka = engine.start_kafka()
    run_kafka_tool("topics", kafka.bootstrap, "--create", "--topic", "from-the-host")
    *_, address, action = engine.services["kafka"]["healthcheck"]["test"]
    assert run_kafka_tool("topics", engine.localize(address), action).split() == ["from-the-host"]


def test_three_consumers_producer_and_server_run_with_compose_commands(engine, dedicated_redis, wait_until):
    engine.start_kafka()
    engine.replacements["redis://redis:6379/0"] = dedicated_redis.url
    metrics_ports = [{"9464": find_free_port()} for _ in range(3)]
    consumers = [engine.start_service("consumer", ports) for ports in metrics_ports]
    server = engine.start_service("serve")
    assert engine.start_service("producer", THAWREC_RATE="100000").wait(timeout=600) == 0

    def are_all_healthy():
        pairs = zip(consumers, metrics_ports, strict=True)
        return all(engine.is_healthy("consumer", *pair) for pair in pairs) and engine.is_healthy("serve", server)

    wait_until(are_all_healthy, "the health checks", timeout=600, interval=1)
    redis_client = redis.from_url(dedicated_redis.url)
    users = [json.loads(line)["user"] for line in (engine.directory / "dataset/users.jsonl").read_text().splitlines()]
    keys = {f"thawrec:user:{user}" for user in users}
    wait_until(lambda: redis_client.exists(*keys) == len(keys), "a list for every user", timeout=600, interval=1)

    url = f"http://{HOST}:{engine.ports['8000']}/users/{users[0]}/recommendations"
    token = {"Authorization": f"Bearer {engine.services['serve']['environment']['THAWREC_TOKEN']}"}
    assert httpx.get(url, timeout=60).status_code == 401
    wait_until(lambda: httpx.get(url, headers=token, timeout=60).json().get("items"), "a list over HTTP")

    for consumer in consumers:
        consumer.send_signal(signal.SIGTERM)
    assert [consumer.wait(timeout=120) for consumer in consumers] == [0, 0, 0]
    assert len([slot for slot in (engine.directory / "state").iterdir() if slot.is_dir()]) == 3


def test_each_shard_has_its_own_volume():
    files = "-f", "docker-compose.yml", "-f", "deploy/compose.shards.yml"
    command = [require_program("docker-compose"), "--env-file", os.devnull, *files, "config", "--format=json"]
    services = json.loads(subprocess.run(command, cwd=ROOT, capture_output=True, check=True).stdout)["services"]
    assert {
        service["environment"]["THAWREC_SHARD"]: [volume["source"] for volume in service["volumes"]]
        for service in services.values()
        if service.get("command") == ["consume"]
    } == {"0/2": ["state-0"], "1/2": ["state-1"]}
