"""`make up` and `make down`, with temporary ports and a temporary directory."""

import socket
import subprocess
import sys
from pathlib import Path

import pytest
import redis

from scripts.stack import HOST, Redis, find_free_port
from scripts.stack.kafka import run_kafka_tool
from scripts.stack.process import is_port_free
from tests.servers import require_program, skip_or_fail
from tests.servers.shared_servers import get_local_kafka_error

ROOT = Path(__file__).parents[2]


@pytest.fixture
def ports():
    return {"kafka": find_free_port(), "redis": find_free_port()}


@pytest.fixture
def run_make(tmp_path, ports):
    def run_make(target):
        arguments = f"ARGS=--directory {tmp_path} --kafka-port {ports['kafka']} --redis-port {ports['redis']}"
        command = [require_program("make"), target, f"PYTHON={sys.executable}", arguments]
        return subprocess.run(command, cwd=ROOT, capture_output=True, text=True)

    yield run_make
    run_make("down")


def test_up_starts_and_down_stops_servers_and_keeps_data(run_make, ports, dedicated_redis):
    if reason := get_local_kafka_error():
        skip_or_fail(reason)
    bootstrap, redis_client = f"{HOST}:{ports['kafka']}", redis.Redis(HOST, ports["redis"])
    assert run_make("up").returncode == 0
    assert run_make("up").returncode == 0
    redis_client.set("key", "kept")
    run_kafka_tool("topics", bootstrap, "--create", "--topic", "kept")

    assert run_make("down").returncode == 0
    assert all(map(is_port_free, ports.values()))
    assert dedicated_redis.is_running

    assert run_make("up").returncode == 0
    assert redis_client.get("key") == b"kept"
    assert run_kafka_tool("topics", bootstrap, "--list").split() == ["kept"]


@pytest.mark.parametrize(("occupied", "other"), [("kafka", "redis"), ("redis", "kafka")])
def test_up_fails_on_occupied_port_and_starts_nothing(run_make, ports, occupied, other):
    with socket.create_server((HOST, ports[occupied])):
        result = run_make("up")
    assert result.returncode != 0
    assert f"{HOST}:{ports[occupied]}: the port is already in use" in result.stderr
    assert is_port_free(ports[other])


def test_down_does_not_signal_process_that_reused_pid(run_make, tmp_path):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, start_new_session=True) as unrelated_process:
        (tmp_path / "redis").mkdir()
        (tmp_path / "redis/pid").write_text(str(unrelated_process.pid))
        assert "Redis was not running" in run_make("down").stdout
        assert unrelated_process.poll() is None


@pytest.mark.usefixtures("redis_url")  # for its check that Redis is available
def test_killed_test_run_leaves_no_server(tmp_path, wait_until):
    script = f"import os, pathlib, scripts.stack as s; s.Redis(pathlib.Path({str(tmp_path)!r})).start(); os._exit(0)"
    subprocess.run([sys.executable, "-c", script], cwd=ROOT, check=True)
    wait_until(lambda: not Redis(tmp_path).is_running, "the orphaned server to exit")


def test_free_port_stays_reserved_for_other_processes():
    with socket.socket(type=socket.SOCK_DGRAM) as reservation, pytest.raises(OSError, match="in use"):
        reservation.bind((HOST, find_free_port()))
