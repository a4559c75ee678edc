"""A black-box driver for one namespace on a Kafka and a Redis: it runs commands, sends events and reads keys."""

import itertools
import json
import os
import signal
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import orjson
import psutil
import redis
from kafka import KafkaAdminClient, KafkaProducer, TopicPartition
from redis.exceptions import RedisClusterException

from tests.servers import wait_until
from tests.service.fork_server import ForkedProcess

THAWREC = str(Path(sys.executable).with_name("thawrec"))
TIMEOUT_SECONDS = int(os.environ.get("THAWREC_TEST_TIMEOUT", "300"))  # includes compiling kernels on a cold cache
SETTLED_STATUS = {"state": "serving", "lag": 0, "pending_lists": 0}


class Replica:
    """A `thawrec consume` process."""

    def __init__(self, process, log_path, state_directory):
        self.process, self._log_path, self.state_directory = process, log_path, state_directory
        self.is_exit_expected = False

    @property
    def log(self):
        return self._log_path.read_text()

    @property
    def rss_megabytes(self):
        return psutil.Process(self.process.pid).memory_info().rss >> 20

    def wait_for_error_exit(self):
        """Wait for exit code 1 without a traceback, and return the error message."""
        assert self.wait() == 1, self.log
        assert "Traceback" not in self.log
        return self.log.splitlines()[-1]

    def wait(self):
        self.is_exit_expected = True
        return self.process.wait(TIMEOUT_SECONDS)

    def stop(self):
        self.process.send_signal(signal.SIGTERM)
        assert self.wait() == 0, self.log

    def kill(self):
        self.process.send_signal(signal.SIGKILL)
        self.wait()

    def pause(self):
        self.process.send_signal(signal.SIGSTOP)

    def resume(self):
        self.process.send_signal(signal.SIGCONT)


class Deployment:
    def __init__(self, kafka, redis_url, namespace, directory, redis_client=None):
        self.kafka, self.namespace, self.directory = kafka, namespace, directory
        self.key_prefix, self.kafka_options = namespace, {"bootstrap_servers": kafka}
        self.redis = redis_client or redis.from_url(redis_url)
        self.environment = os.environ | {
            "THAWREC_KAFKA": kafka,
            "THAWREC_REDIS": redis_url,
            "THAWREC_NAMESPACE": namespace,
        }
        self.replicas = []
        self._producer = None
        self._last_sent_at = 0

    def run_command(self, *arguments, check=True):
        command = [THAWREC, *map(str, arguments)]
        result = subprocess.run(command, env=self.environment, capture_output=True, text=True, timeout=TIMEOUT_SECONDS)
        assert not (check and result.returncode), result.stderr
        return result

    def spawn_replica(self, *flags, state_name="state", scale=(1, 5)):
        """Start the installed `thawrec consume` in a new interpreter."""
        arguments, log_path = self._prepare_replica(flags, state_name, scale)
        with log_path.open("w") as log_file:
            process = subprocess.Popen([THAWREC, *arguments], env=self.environment, stdout=log_file, stderr=log_file)
        self.replicas.append(Replica(process, log_path, self.directory / state_name))
        return self.replicas[-1]

    def fork_replica(self, *flags, state_name="state", scale=(1, 5), initializer=None):
        """Start `thawrec consume --strategy tosocial` from the fork server, which is much faster than `spawn_replica`.

        `initializer` is a picklable function that runs first in the new process, typically to inject a fault.
        """
        arguments, log_path = self._prepare_replica(("--strategy", "tosocial", *flags), state_name, scale)
        log_path.touch()
        process = ForkedProcess(arguments, self.environment, log_path, initializer)
        self.replicas.append(Replica(process, log_path, self.directory / state_name))
        return self.replicas[-1]

    def _prepare_replica(self, flags, state_name, scale):
        scale_flags = ("--scale", *scale) if scale else ()
        arguments = ["consume", "--state-dir", self.directory / state_name, *scale_flags, *flags]
        return list(map(str, arguments)), self.directory / f"replica-{len(self.replicas)}.log"

    def get_topic(self, event_type):
        variable = f"THAWREC_{event_type.upper().replace('-', '_')}_TOPIC"
        return self.environment.get(variable, f"{self.namespace}.{event_type}")

    def send_events(self, event_type, events, per_record=1, partition=None):
        """Send dicts or raw bytes with a plain kafka-python producer, and wait for the acknowledgments."""
        self._producer = self._producer or KafkaProducer(**self.kafka_options, linger_ms=5)
        lines = (event if isinstance(event, bytes) else orjson.dumps(event) for event in events)
        futures = [
            self._producer.send(self.get_topic(event_type), b"\n".join(record_lines), partition=partition)
            for record_lines in itertools.batched(lines, per_record, strict=False)
        ]
        for future in futures:
            future.get(TIMEOUT_SECONDS)
        self._last_sent_at = time.time()

    def reset_producer(self):
        """Close the producer, which discards its cached topic and broker metadata."""
        if producer := self._producer:
            self._producer = None
            producer.close(timeout=1)

    def connect_admin(self):
        return closing(KafkaAdminClient(**self.kafka_options))

    def create_topic(self, event_type, partitions=1, **options):
        topics = {self.get_topic(event_type): {"num_partitions": partitions, **options}}
        with self.connect_admin() as admin:
            admin.create_topics(topics, wait_for_metadata=True)
        self.reset_producer()

    def truncate_topic(self, event_type):
        """Delete every record of partition 0, as retention would."""
        with self.connect_admin() as admin:
            admin.delete_records({TopicPartition(self.get_topic(event_type), 0): -1})

    def recreate_topic(self, event_type):
        topic = self.get_topic(event_type)
        self.reset_producer()
        with self.connect_admin() as admin:
            admin.delete_topics([topic])
            wait_until(lambda: topic not in admin.list_topics(), "the topic's deletion")
        self.create_topic(event_type)

    def read_dead_letters(self):
        output = self.run_command("dead-letters", "--json", "--last", 100_000).stdout
        return [json.loads(line) for line in output.splitlines()]

    def get_json(self, key_suffix):
        return json.loads(self.redis.get(f"{self.key_prefix}:{key_suffix}") or "null")

    def get_items(self, user):
        return (self.get_json(f"user:{user}") or {}).get("items")

    def get_as_of(self, user):
        return (self.get_json(f"user:{user}") or {}).get("as_of")

    def get_users_with_lists(self):
        prefix = f"{self.key_prefix}:user:"
        return {key.decode().removeprefix(prefix) for key in self.redis.scan_iter(prefix + "*", 5000)}

    def get_all_keys(self):
        return {key.decode() for key in self.redis.scan_iter(f"{self.key_prefix}:*", 5000)}

    def get_replica_statuses(self):
        replica_ids = self.redis.smembers(f"{self.key_prefix}:replicas")
        return [status for replica_id in replica_ids if (status := self.get_json(f"replica:{replica_id.decode()}"))]

    def wait_until(self, condition, description):
        """Poll `condition`, retrying on Redis errors. Fail immediately if a replica exits unexpectedly."""

        def check_condition():
            for replica in self.replicas:
                if replica.process.poll() is not None and not replica.is_exit_expected:
                    raise RuntimeError(f"a replica exited while waiting for {description}:\n{replica.log}")
            try:
                return condition()
            except (redis.RedisError, RedisClusterException) as error:
                raise AssertionError(error) from None

        return wait_until(check_condition, description, timeout=TIMEOUT_SECONDS)

    def wait_until_settled(self, **expected):
        """Wait for a new service status with no lag, no pending lists and the `expected` fields, and return it."""
        started_at = time.time()
        return self.wait_until(
            lambda: self._assert_settled(self.get_json("status"), started_at, expected), "the service to settle"
        )

    def wait_until_idle(self):
        """Wait until the final rebuild and the final checkpoint of an idle stream are complete."""
        self.wait_until(
            lambda: time.time() - (self.wait_until_settled()["checkpoint_at"] or time.time()) > 4, "checkpoints to stop"
        )

    def wait_for_replica_count(self, count, **expected):
        """Wait until `count` replicas each have an assignment and are settled. Return their statuses in that order."""
        started_at = time.time()

        def get_settled_statuses():
            statuses = sorted(self.get_replica_statuses(), key=lambda status: status["share"] or [])
            assert [status["share"] for status in statuses] == [[index, count] for index in range(count)]
            return [self._assert_settled(status, started_at, expected) for status in statuses]

        return self.wait_until(get_settled_statuses, f"{count} replicas to settle")

    def _assert_settled(self, status, started_at, expected):
        expected = SETTLED_STATUS | expected
        assert status and status["at"] > max(started_at, self._last_sent_at + 0.5), "no new status"
        assert {name: status[name] for name in expected} == expected
        return status

    def close(self):
        for index, replica in enumerate(self.replicas):
            replica.kill()
            if index >= len(self.replicas) - 6:
                print(f"replica {index}:\n{replica.log[-3000:]}")  # pytest shows this if the test failed
        self.reset_producer()
