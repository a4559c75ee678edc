"""The service's engine behind a synchronous interface."""

import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from threading import Lock
from typing import Any, Self, TypedDict, Unpack, cast

from ..consumers.inspection.explanation import ListExplanation, explain_list
from ..consumers.processing.engine import RecommenderEngine
from ..consumers.processing.engine_snapshot import EngineSnapshot
from ..consumers.processing.offline import apply_backfill, run_idle_jobs
from ..consumers.publishing.requests import answer_requests
from ..stream.errors import ThawrecError
from ..stream.events.batch import MISSING_TIMESTAMP, EventBatch, ProfileEvent
from ..stream.files.load_report import LoadReport
from ..stream.files.rating_scale import Scale
from ..stream.queries.inspection_request import InspectionRequest
from ..stream.queries.list_request import InvalidRequestError, ListKind, ListRequest
from ..stream.redis.key_schema import Recommendations
from ..stream.redis.paging import PageOptions, UserPageOptions
from ..stream.redis.stored_lists import filter_list
from ..stream.settings import EventType
from .arguments import Id, to_id, to_ids, to_request_fields
from .inputs import EventReader, EventSource
from .persistence import CheckpointLineage
from .settings import parse_settings

_MIN_BATCH_FRACTION_FOR_TRAINING = 0.01
_MIN_GROWTH_FRACTION_FOR_TRAINING = 0.1
"""Of the stored events. The service trains at the same two fractions: when it is idle, and when it is busy."""


class ExplanationOptions(TypedDict, total=False):
    """The keyword arguments of `Recommender.recommend` that `Recommender.explain` takes."""

    filter: Iterable[str]
    seed: Iterable[Id]
    candidate: Iterable[Id] | None


class Recommender:
    """Learns from tables or single events, and answers every query of the service. Threads may share it.

        recommender = Recommender(scale=(1, 5))
        recommender.learn_many(ratings=data_frame)
        recommender.recommend("zoe", k=10)["items"]

    Args:
        scale: The lowest and the highest rating. If None, the first ratings of `learn_many` determine it.
        **settings: The model, input and retention settings of `thawrec replay`, such as `strategy="mf"` or
            `map=["ratings.item=sku"]`. `THAWREC_*` environment variables supply the defaults.

    Raises:
        ThawrecError: A setting is unknown or invalid.
    """

    def __init__(self, scale: Scale | None = None, **settings: Any) -> None:
        self._initialize(settings if scale is None else settings | {"scale": scale}, None, CheckpointLineage())

    @classmethod
    def load(cls, path: str | os.PathLike[str], **settings: Any) -> Self:
        """Open a checkpoint file, or the newest checkpoint of a state directory, even that of a running service.

        `settings` override the checkpoint's scale and model settings. The models that they affect are refitted.

        Raises:
            ThawrecError: There is no valid checkpoint at `path`, or a setting is invalid.
        """
        lineage, recommender = CheckpointLineage(), cls.__new__(cls)
        snapshot = lineage.load_snapshot(Path(path))
        stored_settings = snapshot.settings.model_dump() | {"scale": snapshot.rating_scale}
        recommender._initialize(stored_settings | settings, snapshot, lineage)
        if not recommender._engine.counters.change_count_at_training and recommender._engine.recommender.is_trainable:
            recommender.train()
        return recommender

    def save(self, state_directory: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Write a checkpoint from which `thawrec consume --state-dir` starts, at the Kafka offsets that were loaded.

        Raises:
            ThawrecError: A service is using the directory, or it contains a checkpoint that this recommender has not
                loaded or saved and `overwrite` is false.
        """
        with self._lock:
            self._lineage.save_engine(self._engine, Path(state_directory), overwrite=overwrite)

    @property
    def scale(self) -> Scale | None:
        """The given or inferred rating scale."""
        return self._engine.rating_scale

    def learn_many(
        self,
        *,
        ratings: EventSource | None = None,
        interactions: EventSource | None = None,
        social: EventSource | None = None,
        users: EventSource | None = None,
        items: EventSource | None = None,
    ) -> dict[EventType, LoadReport]:
        """Learn events in timestamp order, and then `train` unless they are under 1% of the stored events.

        Each argument is a pandas, Polars or Arrow table, an iterable of dictionaries, or the path of a file. They are
        validated as the files of `thawrec replay` are, and rejected rows cause an `InputWarning`.

        Returns:
            For each argument, the columns that were used, and the rows that were rejected.

        Raises:
            ThawrecError: A column is missing or ambiguous, or more than `max_rejected` of an argument's rows are
                invalid. Nothing was learned.
        """
        arguments: dict[EventType, EventSource | None] = {
            "ratings": ratings,
            "interactions": interactions,
            "social": social,
            "users": users,
            "items": items,
        }
        if not (sources := {event_type: source for event_type, source in arguments.items() if source is not None}):
            raise ThawrecError(f"learn_many needs at least one of {', '.join(arguments)}")
        with self._lock:
            is_increment = self._engine.counters.event_count > 0
            dataset = self._reader.read_sources(sources, self.scale, is_increment=is_increment)
            if dataset.rating_scale != self.scale:
                self._create_engine(dataset.rating_scale, self._engine.create_snapshot() if is_increment else None)
            is_large = len(dataset.batch) >= _MIN_BATCH_FRACTION_FOR_TRAINING * self._engine.stored_event_count
            self._learn_batch(dataset.batch, should_train=is_large)
        return {report.event_type: report for report in dataset.reports}

    def learn_one(self, event_type: EventType, event: Mapping[str, Any]) -> None:
        """Learn one `event` of the topic `event_type`: "ratings", "interactions", "social", "users" or "items".

        Raises:
            ThawrecError: `event` is invalid.
        """
        with self._lock:
            self._learn_batch(self._reader.read_event(event_type, event, self.scale))

    def erase(self, user: Id) -> None:
        """Delete all data of `user` and their aliases. Events dated before now are ignored if they come later."""
        user_id = ListRequest("user", to_id("user", user)).key
        if not user_id:
            raise InvalidRequestError("user", "must not be empty")
        with self._lock:
            erasure = ProfileEvent(user_id, MISSING_TIMESTAMP, None)
            self._learn_batch(self._reader.date_events(EventBatch(users=[erasure])))

    def train(self) -> None:
        """Expire old events, rebuild the clusters and train the ranker where due, as an idle service does."""
        with self._lock:
            self._run_idle_jobs()

    def recommend(
        self, user: Id, k: int | None = None, exclude: Iterable[Id] = (), **options: Unpack[UserPageOptions]
    ) -> Recommendations:
        """Return the list of `user`, in the form of `Reader.get`. An unknown user gets the default list.

        Args:
            user: The user id.
            k: The maximum item count. The default is the number of candidates, or else `top_k`.
            exclude: Item ids to leave out.
            **options: `offset`, the number of items to skip. `filter`, terms such as "category:Comedy" and
                "-region:DE". `seed`, item ids to treat as just liked. `candidate`, the only item ids to rank.

        Raises:
            ValueError: An argument is malformed or exceeds a limit.
        """
        return self._get_pages("user", [user], k, exclude, **options)[0]

    def recommend_many(
        self, users: Iterable[Id], k: int | None = None, exclude: Iterable[Id] = (), **options: Unpack[UserPageOptions]
    ) -> list[Recommendations]:
        """Return the result of `recommend` for each of `users`. Ranking them together is several times as fast."""
        return self._get_pages("user", to_ids("users", users), k, exclude, **options)

    def get_similar(
        self, item: Id, k: int | None = None, exclude: Iterable[Id] = (), **options: Unpack[PageOptions]
    ) -> Recommendations:
        """Return the items that are similar to `item`, or popular items if it is unknown. See `recommend`."""
        return self._get_pages("similar", [item], k, exclude, **options)[0]

    def get_list(
        self, name: str, k: int | None = None, exclude: Iterable[Id] = (), **options: Unpack[PageOptions]
    ) -> Recommendations:
        """Return the list "trending", "popular", "new" or "category:<path>". See `recommend`."""
        return self._get_pages("named", [name], k, exclude, **options)[0]

    def explain(
        self,
        user: Id,
        k: int | None = None,
        exclude: Iterable[Id] = (),
        *,
        why_not: Iterable[Id] = (),
        **options: Unpack[ExplanationOptions],
    ) -> ListExplanation:
        """Return the terms of each score in the list that `recommend` gives, and why it lacks the items `why_not`."""
        fields = to_request_fields(k, exclude, **options)
        if options.get("candidate") is not None and not fields["candidate"]:
            raise InvalidRequestError("candidate", "must not be empty")
        request = InspectionRequest("user", to_id("user", user), **fields, why_not=to_ids("why_not", why_not))
        with self._lock:
            return explain_list(self._engine, request, request.why_not)

    def _initialize(
        self, settings: dict[str, Any], snapshot: EngineSnapshot | None, lineage: CheckpointLineage
    ) -> None:
        self._settings, self._lineage = parse_settings(settings), lineage
        self._lock = Lock()  # kernels release the GIL, and check no bounds
        self._reader = EventReader(self._settings, snapshot.store if snapshot else None)
        self._untrained_event_count = 0
        self._create_engine(self._settings.scale, snapshot)

    def _create_engine(self, scale: Scale | None, snapshot: EngineSnapshot | None) -> None:
        self._engine = RecommenderEngine(self._settings, scale, snapshot, self._settings.retention_policy)

    def _learn_batch(self, batch: EventBatch, *, should_train: bool = False) -> None:
        if not batch:
            return
        apply_backfill(self._engine, batch)
        self._untrained_event_count += len(batch)
        max_untrained_count = _MIN_GROWTH_FRACTION_FOR_TRAINING * self._engine.stored_event_count
        if should_train or self._untrained_event_count >= max_untrained_count:
            self._run_idle_jobs()

    def _run_idle_jobs(self) -> None:
        run_idle_jobs(self._engine)
        self._untrained_event_count = 0

    def _get_pages(
        self, kind: ListKind, keys: Sequence[Id], k: int | None, exclude: Iterable[Id], **options: Any
    ) -> list[Recommendations]:
        fields, parameter = to_request_fields(k, exclude, **options), "item" if kind == "similar" else kind
        requests = [ListRequest(kind, to_id(parameter, key), **fields) for key in keys]
        with self._lock:
            pages = cast("list[Recommendations]", answer_requests(self._engine, requests))
        if options.get("candidate") is not None and not fields["candidate"]:
            return [filter_list(page, 0) for page in pages]
        return pages
