"""Real servers for tests: `shared_servers` has the session's Kafka and Redis, `dedicated_servers` per-test ones."""

from tests.servers.polling import wait_until
from tests.servers.requirements import require_program, skip_or_fail

__all__ = ["require_program", "skip_or_fail", "wait_until"]
