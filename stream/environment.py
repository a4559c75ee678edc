"""Reads settings from `THAWREC_*` environment variables with pydantic-settings."""

from typing import Any, cast, override

from pydantic import BaseModel
from pydantic.fields import FieldInfo
from pydantic_settings import BaseSettings, EnvSettingsSource

_SERVICE_LINK_SCHEMES = ("tcp://", "udp://", "sctp://")


def read_environment(settings_class: type[BaseModel], prefix: str) -> dict[str, Any]:
    """Return the string value of each field of `settings_class` whose variable is set and not empty.

    A variable's name is `prefix` followed by the field's alias or name, in any case. The keys omit `prefix`.
    """
    source = _EnvironmentSource(
        cast(type[BaseSettings], settings_class),  # the source uses only `model_fields` and `model_config`
        env_prefix=prefix,
        env_prefix_target="all",
        env_ignore_empty=True,
    )
    return source()


class _EnvironmentSource(EnvSettingsSource):
    @override
    def prepare_field_value(self, field_name: str, field: FieldInfo, value: Any, value_is_complex: bool) -> Any:
        """Ignore Kubernetes service links, and leave other values to the field's validators instead of parsing JSON.

        Kubernetes sets `<SERVICE>_PORT=tcp://host:port` in every pod for each Service in its namespace. A Service
        named `thawrec` therefore sets `THAWREC_PORT`, and one named `thawrec-metrics` sets `THAWREC_METRICS_PORT`.
        """
        is_service_link = field_name.rpartition("_")[2] == "port" and str(value).startswith(_SERVICE_LINK_SCHEMES)
        return None if is_service_link else value
