"""Reads of the status and dashboard keys, shared by `Reader` and `RedisWriter`."""

from abc import ABC, abstractmethod
from typing import Any

import orjson

from .key_schema import DASHBOARD_PATTERN, STATUS_PATTERN, KeySchema


class StatusReader(ABC):
    keys: KeySchema

    def status(self) -> dict[str, Any] | None:
        """Return the latest service status, or None if there is none. Its field `at` is the time of writing."""
        return self._read_json(self.keys.status, STATUS_PATTERN)

    def replicas(self) -> dict[str, dict[str, Any]]:
        """Map the id of each running replica to its status."""
        members = self._execute_command("smembers", self.keys.replicas) or ()
        replica_ids = sorted(member.decode(errors="replace") for member in members)
        return {
            replica_id: status
            for replica_id in replica_ids
            if (status := self._read_json(self.keys.format_replica_key(replica_id), STATUS_PATTERN)) is not None
        }

    def dashboard(self) -> dict[str, Any] | None:
        """Return the dashboard data, or None if there is none."""
        return self._read_json(self.keys.dashboard, DASHBOARD_PATTERN)

    def _read_json(self, key: str, pattern: str) -> Any:
        return orjson.loads(self._read_value(key, pattern) or b"null")

    def _read_value(self, key: str, pattern: str) -> bytes | None:
        """Return the value of `key`, or None if it is absent, or foreign because it lacks `pattern`."""
        payload = self._execute_command("get", key)
        return payload if payload and pattern.encode() in payload else None

    @abstractmethod
    def _execute_command(self, command: str, *args: object) -> Any:
        """Call the redis-py method named `command` with `args`. Return None if the key has another type.

        Raises:
            UnavailableError: The command failed for any other reason.
        """
