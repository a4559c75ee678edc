"""The settings of `thawrec consume`."""

from pathlib import Path
from typing import Self

from pydantic import ConfigDict, Field, model_validator

from ..stream.events.field_mapping import MappingSettings
from ..stream.events.routes import RouteGroup, group_routes_by_topic
from ..stream.kafka.settings import KafkaSettings
from ..stream.redis.settings import RedisSettings
from ..stream.registry.settings import RegistrySettings
from ..stream.setting_types import PublishScope, RatingScale
from ..stream.settings import EVENT_TYPES
from .experiments.settings import ExperimentSettings
from .retention.settings import RetentionSettings
from .sharding.settings import ShardSettings


class ServiceSettings(
    ExperimentSettings,
    KafkaSettings,
    RegistrySettings,
    RedisSettings,
    MappingSettings,
    RetentionSettings,
    ShardSettings,
):
    model_config = ConfigDict(title="service")

    state_dir: Path = Field(description="the directory for checkpoints; put it on a persistent volume")
    state_slots: bool = Field(
        False,
        description="share --state-dir among replicas: each locks a subdirectory and loads the newest checkpoint",
    )
    scale: RatingScale | None = Field(
        None, description="the lowest and highest rating; required for ratings, unless the checkpoint has it"
    )
    publish: PublishScope = "all"
    checkpoint_seconds: float = Field(30, gt=0, description="the interval between checkpoints")
    connect_seconds: float = Field(30, ge=0, description="the timeout for connecting to Kafka and Redis at startup")
    accept_gap: bool = Field(False, description="continue although Kafka has deleted events that were never processed")

    @property
    def base_group_id(self) -> str:
        """The consumer group of shard 0, from which the other shards' groups are named."""
        return super().group_id

    @property
    def group_id(self) -> str:
        policy = self.shard_policy
        return policy.shard.format_group_id(self.base_group_id) if policy else self.base_group_id

    @property
    def route_groups(self) -> dict[str, RouteGroup]:
        """The routes of each topic that needs more than `mapping`."""
        return group_routes_by_topic(
            self.routes, {event_type: self.get_topic(event_type) for event_type in EVENT_TYPES}
        )

    @model_validator(mode="after")
    def _validate_route_topics(self) -> Self:
        if (topic := self.get_topic("dead-letters")) in self.route_groups:
            raise ValueError(f"--route: {topic} is the dead-letter topic")
        return self
