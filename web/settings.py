"""The listen address and the bearer token of the web server."""

import re
from contextlib import suppress
from pathlib import Path
lazy from ipaddress import ip_address

from pydantic import ConfigDict, Field, SecretStr

from ..stream.errors import ThawrecError
from ..stream.settings import Settings, read_secret


def is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ip_address(host).is_loopback
    return host.lower() == "localhost"


class WebSettings(Settings):
    model_config = ConfigDict(title="HTTP")

    host: str = Field("127.0.0.1", description="the listen address; a non-loopback address requires a token")
    port: int = Field(8000, ge=0, le=65535, description="the listen port; 0 selects a free port")
    token: SecretStr | None = Field(
        None, exclude=True, description="the bearer token", json_schema_extra={"env_only": True}
    )
    token_file: Path | None = Field(None, description="a file that contains the bearer token; or set THAWREC_TOKEN")

    def load_token(self) -> str | None:
        """Return the bearer token without surrounding whitespace, or None if there is none and `host` is loopback.

        Raises:
            ThawrecError: The token is not valid in a header, or there is none and `host` is not loopback.
        """
        token = read_secret(self.token, self.token_file)
        if token is None:
            if is_loopback(self.host):
                return None
            raise ThawrecError(
                f"--host {self.host} would expose users' lists to the network; set THAWREC_TOKEN or --token-file"
            )
        token = token.strip()
        if not re.fullmatch(r"[!-~]+", token):
            raise ThawrecError("the token must be printable ASCII without spaces, because it is sent in an HTTP header")
        return token
