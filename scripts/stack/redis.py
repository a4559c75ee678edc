"""Standalone Redis and Redis Cluster."""

import json
import socket
from collections.abc import Mapping
from pathlib import Path

from . import programs
from .process import HOST, TIMEOUT_SECONDS, Server, ServerGroup, StackError, find_free_port, poll_until

SLOT_COUNT = 16384


class Redis(Server):
    """A Redis server. `settings` are redis.conf directives that override the defaults."""

    name = "Redis"
    ready_log_line = "Ready to accept connections"

    def __init__(
        self, directory: Path, *, port: int | None = None, settings: Mapping[str, object] | None = None
    ) -> None:
        self.port = port or find_free_port()
        self.url = f"redis://{HOST}:{self.port}/0"
        super().__init__(directory, [self.port])
        self.settings = {
            "bind": HOST,
            "port": self.port,
            "dir": json.dumps(str(self.data_directory), ensure_ascii=False),
            "save": "86400 1",  # in effect, only at a clean stop
            **(settings or {}),
        }

    def prepare_command(self) -> list[str]:
        config = self.directory / "redis.conf"
        config.write_text("".join(f"{key} {value}\n" for key, value in self.settings.items()))
        return [programs.find_redis_server(), str(config)]

    def execute_command(self, command: str) -> str:
        """Send one inline command over plain TCP and return the raw reply."""
        with socket.create_connection((HOST, self.port), timeout=TIMEOUT_SECONDS) as connection:
            connection.sendall(f"{command}\r\nQUIT\r\n".encode())
            with connection.makefile() as replies:
                reply = replies.read().removesuffix("+OK\n")
        if reply.startswith("-"):
            raise StackError(f"Redis rejected {command}: {reply}")
        return reply


class RedisCluster(ServerGroup):
    """Three masters, each with `replicas_per_master` replicas. `masters` and `replicas` are the initial roles."""

    nodes: list[Redis]

    def __init__(
        self, directory: Path, *, replicas_per_master: int = 0, settings: Mapping[str, object] | None = None
    ) -> None:
        cluster_settings = {"cluster-enabled": "yes", "cluster-node-timeout": 3000, "repl-diskless-sync-delay": 0}
        self.nodes = [
            Redis(
                directory / f"node-{index}",
                settings={**cluster_settings, "cluster-port": find_free_port(), **(settings or {})},
            )
            for index in range(3 * (1 + replicas_per_master))
        ]
        self.masters, self.replicas = self.nodes[:3], self.nodes[3:]
        self.url = self.nodes[0].url

    def start(self) -> None:
        super().start()
        if "cluster_slots_assigned:0" in self.nodes[0].execute_command("CLUSTER INFO"):
            self._create_cluster()
        self._wait_for_reply(self.nodes, "CLUSTER INFO", "cluster_state:ok")

    def _create_cluster(self) -> None:
        for index, master in enumerate(self.masters):
            master.execute_command(f"CLUSTER SET-CONFIG-EPOCH {index + 1}")
            master.execute_command(
                f"CLUSTER ADDSLOTSRANGE {index * SLOT_COUNT // 3} {(index + 1) * SLOT_COUNT // 3 - 1}"
            )
        for node in self.nodes[1:]:
            self.nodes[0].execute_command(f"CLUSTER MEET {HOST} {node.port} {node.settings['cluster-port']}")
        self._wait_for_reply(self.nodes, "CLUSTER INFO", "cluster_state:ok")
        for index, replica in enumerate(self.replicas):
            master_id = self.masters[index % 3].execute_command("CLUSTER MYID").split()[1]
            replica.execute_command(f"CLUSTER REPLICATE {master_id}")
            self._wait_for_reply(
                self.nodes, "CLUSTER NODES", f"slave {master_id}"
            )  # a master only votes for a known replica
        self._wait_for_reply(self.replicas, "INFO replication", "master_link_status:up")

    @staticmethod
    def _wait_for_reply(nodes: list[Redis], command: str, expected: str) -> None:
        if not poll_until(lambda: all(expected in node.execute_command(command) for node in nodes)):
            raise StackError(f"Timed out waiting for {expected!r} in the reply to {command}.")
