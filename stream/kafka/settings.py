"""The Kafka brokers, client options, topic names and group id."""

from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import ConfigDict, Field, SecretStr, model_validator

from ..setting_types import ShellArgumentList
from ..settings import EVENT_TYPES, EventType, NamespaceSettings, read_secret

# Importing kafka-python would slow down --help.
lazy from .client_options import adjust_timeouts, parse_option, validate_security_options

TopicName = Annotated[str, Field(pattern=r"^[A-Za-z0-9._-]{1,249}$")]

_BROKER_PATTERN = r"(\[[0-9A-Fa-f:.]+\]|[\w.-]+)(:\d{1,5})?"
_COMMON_DEFAULTS = {"client_id": "thawrec", "bootstrap_timeout_ms": 10_000, "reconnect_backoff_max_ms": 1000}


def _create_name_field(description: str) -> Any:
    return Field(None, description=description, json_schema_extra={"metavar": "NAME"})


class KafkaSettings(NamespaceSettings):
    model_config = ConfigDict(title="Kafka")

    kafka: str = Field(
        "127.0.0.1:9092",
        pattern=rf"^{_BROKER_PATTERN}(, ?{_BROKER_PATTERN})*$",
        description="bootstrap brokers, separated by commas",
        json_schema_extra={"metavar": "HOST:PORT"},
    )
    ratings_topic: TopicName | None = _create_name_field("the topic of ratings (default: NAMESPACE.ratings)")
    interactions_topic: TopicName | None = _create_name_field(
        "the topic of views, clicks and purchases (default: NAMESPACE.interactions)"
    )
    social_topic: TopicName | None = _create_name_field("the topic of social links (default: NAMESPACE.social)")
    users_topic: TopicName | None = _create_name_field("the topic of users and erasures (default: NAMESPACE.users)")
    items_topic: TopicName | None = _create_name_field("the topic of items (default: NAMESPACE.items)")
    dead_letters_topic: TopicName | None = _create_name_field(
        "the topic of rejected events (default: NAMESPACE.dead-letters)"
    )
    group: str | None = _create_name_field("the consumer group id (default: NAMESPACE)")
    kafka_option: ShellArgumentList = Field(
        [],
        repr=False,
        exclude=True,
        description="a kafka-python option, such as security_protocol=SASL_SSL; may be repeated",
        json_schema_extra={"metavar": "NAME=VALUE"},
    )
    kafka_config: Path | None = Field(
        None, description="a file of kafka-python options, one per line; use it for secrets"
    )
    kafka_password: SecretStr | None = Field(
        None, exclude=True, description="the SASL password", json_schema_extra={"env_only": True}
    )
    kafka_password_file: Path | None = Field(
        None, description="a file that contains the SASL password; or set THAWREC_KAFKA_PASSWORD"
    )

    @model_validator(mode="after")
    def _validate_distinct_topics(self) -> Self:
        if len(set(self.all_topics)) < len(self.all_topics):
            raise ValueError(f"each event type and the dead letters need a separate topic, got {self.all_topics}")
        return self

    def get_topic_override(self, event_type: EventType | str) -> str | None:
        """Return the value of the topic flag of `event_type`, or of "dead-letters"."""
        return {
            "ratings": self.ratings_topic,
            "interactions": self.interactions_topic,
            "social": self.social_topic,
            "users": self.users_topic,
            "items": self.items_topic,
            "dead-letters": self.dead_letters_topic,
        }[event_type]

    def get_topic(self, event_type: EventType | str) -> str:
        """Return the topic of `event_type`, or of "dead-letters"."""
        return self.get_topic_override(event_type) or self.get_default_topic(event_type)

    def get_default_topic(self, event_type: EventType | str) -> str:
        """Return the topic that `event_type` has without its flag."""
        topic = f"{self.namespace}.{event_type}"
        if event_type == "interactions" and topic == self.ratings_topic:  # valid in release 0.1
            return f"{self.namespace}.interaction-events"
        return topic

    @property
    def all_topics(self) -> list[str]:
        return [self.get_topic(event_type) for event_type in (*EVENT_TYPES, "dead-letters")]

    @property
    def group_id(self) -> str:
        return self.group or self.namespace

    def get_client_options(self, client_type: Any, **defaults: Any) -> dict[str, Any]:
        """Return the keyword arguments of the kafka-python class `client_type`: `defaults`, then the user's options.

        Raises:
            ThawrecError: An option is invalid or conflicts with another.
        """
        user_options = self._parse_user_options()
        if (password := read_secret(self.kafka_password, self.kafka_password_file)) is not None:
            user_options["sasl_plain_password"] = password
        validate_security_options(user_options)
        all_options = _COMMON_DEFAULTS | defaults | user_options | {"bootstrap_servers": self.kafka}
        options = {name: value for name, value in all_options.items() if name in client_type.DEFAULT_CONFIG}
        return options | adjust_timeouts(client_type.DEFAULT_CONFIG | options, user_options)

    def _parse_user_options(self) -> dict[str, Any]:
        lines = self.kafka_config.read_text("utf-8").splitlines() if self.kafka_config else []
        assignments = {f"{self.kafka_config}, line {number}": line.strip() for number, line in enumerate(lines, 1)}
        assignments |= {f"--kafka-option number {number}": text for number, text in enumerate(self.kafka_option, 1)}
        return dict(
            parse_option(source_location, assignment)
            for source_location, assignment in assignments.items()
            if assignment and not assignment.startswith("#")
        )
