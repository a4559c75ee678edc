"""Start or stop a local Apache Kafka and Redis: what `make up` and `make down` run."""

import argparse
import sys
from pathlib import Path

from . import Kafka, Redis, StackError
from .kafka import THROUGHPUT_JVM_OPTIONS
from .process import Server


def start_servers(servers: list[Server]) -> None:
    stopped_servers = [server for server in servers if not server.is_running]
    for server in stopped_servers:
        server.check_ports()
    try:
        for server in stopped_servers:
            server.launch(detach=True)
        for server in servers:
            server.wait_until_ready()
    except BaseException:
        for server in stopped_servers:
            server.kill()
        raise


def stop_servers(servers: list[Server]) -> None:
    for server in servers:
        print(f"Stopping {server.name}" if server.is_running else f"{server.name} was not running")
        server.stop()


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m scripts.stack", description=__doc__)
    parser.add_argument("action", choices=["up", "down"])
    parser.add_argument("--directory", type=Path, default=Path(".stack"), help="where data and logs are kept")
    parser.add_argument("--kafka-port", type=int, default=9092)
    parser.add_argument("--redis-port", type=int, default=6379)
    options = parser.parse_args()
    kafka = Kafka(options.directory / "kafka", port=options.kafka_port, jvm_options=THROUGHPUT_JVM_OPTIONS)
    redis = Redis(options.directory / "redis", port=options.redis_port)
    servers: list[Server] = [redis, *kafka.nodes]
    try:
        if options.action == "up":
            start_servers(servers)
            print(f"Kafka  {kafka.bootstrap}\nRedis  {redis.url}")
            print(f"Data and logs are in {options.directory}. `make down` stops both and keeps their data.")
        else:
            stop_servers(servers)
    except StackError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
