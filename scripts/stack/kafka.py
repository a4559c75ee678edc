"""Apache Kafka in KRaft mode: each node is both a broker and a controller."""

import hashlib
import re
import uuid
from base64 import urlsafe_b64encode
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path

from . import programs
from .process import HOST, Server, ServerGroup, find_free_port

STARTUP_JVM_OPTIONS = ("-Xmx384m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1")  # shortest startup, for tests
THROUGHPUT_JVM_OPTIONS = ("-Xmx1g",)  # highest throughput, for `make up` and benchmarks

LOGGING_OPTIONS = (
    "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
    "-Dorg.slf4j.simpleLogger.log.kafka.server.KafkaRaftServer=info",
)
TOOL_CLASSES = {
    "acls": "org.apache.kafka.tools.AclCommand",
    "configs": "org.apache.kafka.tools.ConfigCommand",
    "consumer-groups": "org.apache.kafka.tools.consumer.group.ConsumerGroupCommand",
    "delete-records": "org.apache.kafka.tools.DeleteRecordsCommand",
    "get-offsets": "org.apache.kafka.tools.GetOffsetShell",
    "topics": "org.apache.kafka.tools.TopicCommand",
}


def build_java_command(main_class: str, *arguments: str, jvm_options: Sequence[str]) -> list[str]:
    network = "-Djava.net.preferIPv4Stack=true"
    return [
        programs.find_java(),
        *jvm_options,
        *LOGGING_OPTIONS,
        network,
        "-cp",
        programs.get_kafka_classpath(),
        main_class,
        *arguments,
    ]


@cache
def get_startup_jvm_options() -> tuple[str, ...]:
    """Return the options with the shortest startup. The first call creates a cached class-data sharing archive."""

    def create_archive(directory: Path) -> None:
        options = (*STARTUP_JVM_OPTIONS, f"-XX:ArchiveClassesAtExit={directory / 'kafka.jsa'}")
        with Kafka(directory / "training", jvm_options=options) as kafka:
            kafka.stop()

    java_version = programs.run_command(programs.find_java(), "-version")
    digest = hashlib.sha256(f"{java_version}{programs.get_kafka_classpath()}".encode()).hexdigest()[:12]
    archive = programs.get_cached_directory(f"kafka-classes-{digest}", create_archive) / "kafka.jsa"
    return (*STARTUP_JVM_OPTIONS, f"-XX:SharedArchiveFile={archive}", "-Xlog:disable")


def run_kafka_tool(name: str, bootstrap: str, *arguments: str) -> str:
    """Run one of Kafka's own tools, as `kafka-<name>.sh` would, and return its output."""
    return programs.run_command(
        *build_java_command(
            TOOL_CLASSES[name], "--bootstrap-server", bootstrap, *arguments, jvm_options=get_startup_jvm_options()
        )
    )


class KafkaNode(Server):
    name = "Kafka"
    ready_log_line = "Kafka Server started"

    def __init__(self, cluster: Kafka, node_id: int, directory: Path, port: int) -> None:
        self.cluster, self.node_id, self.port = cluster, node_id, port
        self.internal_port, self.controller_port = find_free_port(), find_free_port()
        self.address = f"{HOST}:{port}"
        super().__init__(directory, [port, self.internal_port, self.controller_port])

    def prepare_command(self) -> list[str]:
        listeners = f"CLIENT://{self.address},INTERNAL://{HOST}:{self.internal_port}"
        settings = {
            "node.id": self.node_id,
            "log.dirs": self.data_directory,
            "listeners": f"{listeners},CONTROLLER://{HOST}:{self.controller_port}",
            "advertised.listeners": listeners,
            **self.cluster.settings,
        }
        config = self.directory / "server.properties"
        config.write_text("".join(f"{key}={value}\n" for key, value in settings.items()))
        jvm_options = self.cluster.jvm_options or get_startup_jvm_options()
        if not (self.data_directory / "meta.properties").exists():
            arguments = ["format", f"--cluster-id={self.cluster.cluster_id}", f"--config={config}"]
            programs.run_command(
                *build_java_command(
                    "kafka.tools.StorageTool", *arguments, *self.cluster.format_arguments, jvm_options=jvm_options
                )
            )
        return build_java_command("kafka.Kafka", str(config), jvm_options=jvm_options)


class Kafka(ServerGroup):
    """A cluster of `broker_count` nodes. `settings` are broker properties that override the defaults.

    `jvm_options` defaults to `get_startup_jvm_options()`.
    """

    nodes: list[KafkaNode]

    def __init__(
        self,
        directory: Path,
        *,
        broker_count: int = 1,
        port: int | None = None,
        settings: Mapping[str, object] | None = None,
        format_arguments: Sequence[str] = (),
        jvm_options: Sequence[str] | None = None,
    ) -> None:
        self.nodes = [
            KafkaNode(self, node_id, directory / f"node-{node_id}", port + node_id if port else find_free_port())
            for node_id in range(broker_count)
        ]
        self.bootstrap = ",".join(node.address for node in self.nodes)
        self.internal_bootstrap = ",".join(f"{HOST}:{node.internal_port}" for node in self.nodes)  # always plaintext
        self.cluster_id = urlsafe_b64encode(uuid.uuid4().bytes).decode().rstrip("=")
        self.format_arguments, self.jvm_options = format_arguments, jvm_options
        majority = broker_count // 2 + 1
        self.settings = {
            "process.roles": "broker,controller",
            "controller.quorum.voters": ",".join(f"{n.node_id}@{HOST}:{n.controller_port}" for n in self.nodes),
            "controller.listener.names": "CONTROLLER",
            "inter.broker.listener.name": "INTERNAL",
            "listener.security.protocol.map": "CLIENT:PLAINTEXT,INTERNAL:PLAINTEXT,CONTROLLER:PLAINTEXT",
            "default.replication.factor": broker_count,
            "min.insync.replicas": majority,
            "offsets.topic.replication.factor": broker_count,
            "offsets.topic.num.partitions": 1,
            "transaction.state.log.replication.factor": broker_count,
            "transaction.state.log.min.isr": majority,
            "transaction.state.log.num.partitions": 1,
            "group.initial.rebalance.delay.ms": 0,
            "log.cleaner.dedupe.buffer.size": 8 << 20,
            **(settings or {}),
        }

    def run_tool(self, name: str, *arguments: str) -> str:
        return run_kafka_tool(name, self.internal_bootstrap, *arguments)

    def find_leader(self, topic: str, partition: int = 0) -> KafkaNode:
        leaders = dict(
            re.findall(r"Partition: (\d+)\s+Leader: (\d+)", self.run_tool("topics", "--describe", "--topic", topic))
        )
        return self.nodes[int(leaders[str(partition)])]
