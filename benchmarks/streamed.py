"""A replacement for `thawrec replay` that goes through Kafka and Redis, so that offline evaluation can score `consume`.

    python -m benchmarks.streamed --interactions events.jsonl --users users.jsonl --lists lists.jsonl

It uses the servers of `make up`, or those in THAWREC_KAFKA and THAWREC_REDIS, and does not delete its topics.
"""

import argparse
import os
import subprocess
import sys
import time
import uuid
from pathlib import Path
from tempfile import TemporaryDirectory

import orjson

from thawrec.stream.redis.reader import Reader

from .harness.commands import build_thawrec_command
from .harness.consumer_process import is_settled

REDIS_URL = os.environ.get("THAWREC_REDIS", "redis://127.0.0.1:6379")
_IDLE_SECONDS = 5
"""Long enough for the final training run of an idle stream to start."""


def wait_until_idle(reader: Reader, consumer: subprocess.Popen[bytes], event_count: int) -> None:
    last_busy_at = time.monotonic()
    while time.monotonic() - last_busy_at < _IDLE_SECONDS:
        if consumer.poll() is not None:
            sys.exit(f"consume exited with status {consumer.returncode}")
        status = reader.status()
        if not (status and is_settled(status) and status["events"] >= event_count):
            last_busy_at = time.monotonic()
        time.sleep(0.1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--scale", nargs=2, help="required with --ratings")
    parser.add_argument("--lists", type=Path, required=True)
    parser.add_argument("--users", type=Path, required=True, help="JSON Lines; these users' lists are written")
    arguments, file_flags = parser.parse_known_args()
    file_flags += ["--users", str(arguments.users)]
    event_count = sum(Path(path).read_bytes().count(b"\n") for path in file_flags[1::2])
    namespace = f"streamed-{uuid.uuid4().hex}"
    common_flags = ["--namespace", namespace, *(["--scale", *arguments.scale] if arguments.scale else [])]
    reader = Reader(REDIS_URL, namespace)
    with TemporaryDirectory() as state_directory:
        consumer = subprocess.Popen(
            build_thawrec_command("consume", *common_flags, "--redis", REDIS_URL, "--state-dir", state_directory)
        )
        try:
            wait_until_idle(reader, consumer, 0)
            subprocess.run(build_thawrec_command("produce", *common_flags, *file_flags), check=True)
            wait_until_idle(reader, consumer, event_count)
            users = [orjson.loads(line)["user"] for line in arguments.users.read_bytes().splitlines()]
            arguments.lists.write_bytes(b"\n".join(orjson.dumps({"user": user, **reader.get(user)}) for user in users))
        finally:
            consumer.terminate()
            consumer.wait()
            reset_command = build_thawrec_command("reset", "--namespace", namespace, "--redis", REDIS_URL, "--yes")
            subprocess.run(reset_command, check=True)


if __name__ == "__main__":
    main()
