"""The URL and the credentials of the schema registry."""

import re
from pathlib import Path
from typing import Any, Self
from urllib.parse import unquote, urlsplit

from pydantic import ConfigDict, Field, SecretStr, model_validator

from ..settings import Settings, read_secret

_URL_PATTERN = re.compile(r"https?://([^/?#\s]*@)?(\[[0-9A-Fa-f:.]+\]|[\w.-]+)(:\d{1,5})?(/[^@?#,\s]*)?")


class RegistrySettings(Settings):
    model_config = ConfigDict(title="schema registry")

    schema_registry: SecretStr | None = Field(
        None,
        exclude=True,
        description="a Confluent-compatible registry, for Avro, Protobuf and JSON Schema records; "
        "https://USER@HOST for basic authentication",
        json_schema_extra={"metavar": "URL"},
    )
    schema_registry_password: SecretStr | None = Field(
        None,
        exclude=True,
        description="the registry's password, unless the URL has one",
        json_schema_extra={"env_only": True},
    )
    schema_registry_password_file: Path | None = Field(
        None, description="a file that contains the registry's password; or set THAWREC_SCHEMA_REGISTRY_PASSWORD"
    )
    schema_registry_ca_file: Path | None = Field(
        None, description="the PEM certificates that verify the registry (default: the public authorities)"
    )

    @model_validator(mode="after")
    def _validate_registry_url(self) -> Self:
        url = self.schema_registry.get_secret_value() if self.schema_registry else ""
        if url and not _URL_PATTERN.fullmatch(url):
            raise ValueError("--schema-registry: expected http[s]://[USER[:PASSWORD]@]HOST[:PORT][/PATH]")
        if url and (self.schema_registry_password or self.schema_registry_password_file) and "@" not in url:
            raise ValueError("--schema-registry: the password needs a user, as in https://USER@HOST")
        return self

    def get_registry_options(self) -> dict[str, Any] | None:
        """Return the options of confluent-kafka's client, or None without a registry. `url` has no credentials."""
        if not self.schema_registry:
            return None
        url = urlsplit(self.schema_registry.get_secret_value())
        options = {"url": url._replace(netloc=url.netloc.rpartition("@")[2]).geturl()}
        if url.username:
            password = unquote(url.password or "") or read_secret(
                self.schema_registry_password, self.schema_registry_password_file
            )
            options["basic.auth.user.info"] = f"{unquote(url.username)}:{password or ''}"
        if self.schema_registry_ca_file:
            options["ssl.ca.location"] = str(self.schema_registry_ca_file)
        return options
