"""The Redis URL, password and key prefix."""

from pathlib import Path
from typing import Any

from pydantic import ConfigDict, Field, SecretStr, field_validator

from ..settings import NamespaceSettings, read_secret
from .key_schema import KEY_GROUPS
lazy from .reader import Reader  # importing redis-py would slow down --help


class RedisSettings(NamespaceSettings):
    model_config = ConfigDict(title="Redis")

    redis: SecretStr = Field(
        SecretStr("redis://127.0.0.1:6379"),
        exclude=True,
        description="a server, or any node of a cluster; rediss:// for TLS (default: redis://127.0.0.1:6379)",
        json_schema_extra={"metavar": "URL"},
    )
    key_prefix: str | None = Field(None, min_length=1, description="the prefix of all keys (default: NAMESPACE)")
    redis_password: SecretStr | None = Field(
        None, exclude=True, description="the password, unless the URL has one", json_schema_extra={"env_only": True}
    )
    redis_password_file: Path | None = Field(
        None, description="a file that contains the password; or set THAWREC_REDIS_PASSWORD"
    )

    @field_validator("key_prefix")
    @classmethod
    def _validate_key_prefix(cls, prefix: str | None) -> str | None:
        if prefix and {"{", "}"} & set(prefix):
            raise ValueError("must not contain braces, which Redis Cluster interprets as a hash tag")
        if prefix and (reserved_segments := set(prefix.split(":")[1:]) & set(KEY_GROUPS)):
            raise ValueError(
                f"must not contain the segment '{reserved_segments.pop()}', "
                "because its keys would collide with those of a shorter prefix"
            )
        return prefix

    def get_redis_options(self) -> dict[str, Any]:
        """Return the keyword arguments of `Reader` and `AsyncReader`."""
        password = read_secret(self.redis_password, self.redis_password_file)
        prefix = self.key_prefix or self.namespace
        return {"url": self.redis.get_secret_value(), "namespace": prefix, "password": password}

    def create_reader(self) -> Reader:
        return Reader(**self.get_redis_options())
