"""Create redis-py clients for a standalone server or a cluster."""

from typing import Any
from urllib.parse import urlsplit

from redis import Redis, RedisCluster
from redis.backoff import NoBackoff
from redis.connection import parse_url
from redis.exceptions import RedisClusterException, RedisError, ResponseError
from redis.retry import Retry

from ..errors import ThawrecError, UnavailableError

REDIS_ERRORS = (RedisError, RedisClusterException, OSError)
"""The exceptions that redis-py raises when Redis is unreachable or rejects a command."""

SOCKET_TIMEOUT_SECONDS = 1.0

CLUSTER_OPTIONS: dict[str, Any] = {
    "require_full_coverage": False,
    "dynamic_startup_nodes": False,  # keep the URL's host as a startup node, in case every node changes its address
}


def is_wrong_type_error(error: object) -> bool:
    """Return whether a command failed because its key has another type, and so belongs to another application."""
    return isinstance(error, ResponseError) and "WRONGTYPE" in str(error)


def is_cross_slot_error(error: object) -> bool:
    """Return whether a command failed because its keys are in different hash slots.

    Some managed services reject such commands although they do not answer CLUSTER SLOTS.
    """
    return isinstance(error, ResponseError) and "same slot" in str(error)


class RedisClientFactory:
    """A Redis URL and its client options. Neither the repr nor an error message contains the password.

    Raises:
        ThawrecError: `url` is malformed.
    """

    def __init__(self, url: str, password: str | None = None) -> None:
        try:
            url_options = parse_url(url)
            if "@" in url and "@" not in urlsplit(url).netloc and "path" not in url_options:
                raise ValueError  # the password has an unescaped / ? or #, so part of it would be parsed as the host
        except ValueError:
            raise ThawrecError(
                "invalid Redis URL: expected redis://[USER:PASSWORD@]HOST[:PORT][/DB], or rediss:// for TLS, "
                "with the special characters of PASSWORD percent-encoded"
            ) from None
        self.url = url
        host, port = url_options.get("host", "localhost"), url_options.get("port", 6379)
        self.address = url_options.get("path") or f"{host}:{port}"
        self.options: dict[str, Any] = {  # the URL's query string overrides these
            "password": password,
            "socket_timeout": SOCKET_TIMEOUT_SECONDS,
            "socket_connect_timeout": SOCKET_TIMEOUT_SECONDS,
            "max_connections": 10_000,
            "protocol": 2,
            "encoding_errors": "surrogatepass",  # an id with a lone surrogate is a cache miss, not an encoding error
        }

    def connect(self) -> Any:
        """Return a connected `RedisCluster` if the server is a cluster node, else a `Redis`.

        Raises:
            ThawrecError: The URL's query string has an unknown option.
            REDIS_ERRORS: The server is unreachable or rejects the credentials.
        """
        try:
            client = Redis.from_url(self.url, **self.options)
            client.ping()
        except TypeError:
            raise ThawrecError(
                "the query string of the Redis URL has an option that redis-py does not accept"
            ) from None
        try:
            client.execute_command("CLUSTER SLOTS")
        except ResponseError:
            return client
        client.close()
        return RedisCluster.from_url(self.url, retry=Retry(NoBackoff(), 1), **CLUSTER_OPTIONS, **self.options)

    def to_unavailable_error(self, error: BaseException) -> UnavailableError:
        """Convert one of `REDIS_ERRORS` to an error that names the server's address."""
        return UnavailableError(f"Redis at {self.address} is unavailable: {error}")
