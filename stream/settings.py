"""The base class of all settings, the namespace setting, and secrets that may be stored in files."""

import os
from pathlib import Path
from typing import Any, Literal, get_args

from pydantic import BaseModel, ConfigDict, Field, SecretStr

from .errors import ThawrecError
lazy from .environment import read_environment

VARIABLE_PREFIX = "THAWREC_"

EventType = Literal["ratings", "interactions", "social", "users", "items"]
EVENT_TYPES: tuple[EventType, ...] = get_args(EventType)


class Settings(BaseModel):
    """Each field is a flag and a `THAWREC_*` environment variable. A flag or keyword argument takes precedence.

    This is not a `pydantic_settings.BaseSettings`, because importing that package takes about 25 ms, a tenth of
    `thawrec get`. It is imported only when there is a variable to read.
    """

    # Errors omit the input, which may be a secret. Validators are built only for the classes that are instantiated.
    model_config = ConfigDict(extra="forbid", validate_default=True, hide_input_in_errors=True, defer_build=True)

    def __init__(self, **overrides: Any) -> None:
        has_variables = any(name.upper().startswith(VARIABLE_PREFIX) for name in os.environ)
        values = read_environment(type(self), VARIABLE_PREFIX) if has_variables else {}
        super().__init__(**values | overrides)


class NamespaceSettings(Settings):
    namespace: str = Field(
        "thawrec",
        pattern=r"^[A-Za-z0-9._-]{1,200}$",
        description="replaces 'thawrec' in the default topic names, consumer group and Redis key prefix",
    )


def read_secret(secret: SecretStr | None, path: Path | None) -> str | None:
    """Return the contents of the file at `path` without trailing newlines, or `secret` if `path` is None.

    Raises:
        OSError: The file cannot be read.
        ThawrecError: The file is not valid UTF-8.
    """
    if path is None:
        return secret.get_secret_value() if secret else None
    try:
        return path.read_text("utf-8").rstrip("\r\n")
    except UnicodeDecodeError:  # its message quotes a byte of the secret
        raise ThawrecError(f"the secret file {path} is not valid UTF-8") from None
