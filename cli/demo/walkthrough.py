"""`demo` without flags: four sections whose figures are all computed during the run."""

import numpy as np
from rich.text import Text

from ...consumers.local import LocalService
from ...evaluation.comparison import compare_strategies
from ...evaluation.report.summary import format_estimate
from ...models.settings import ModelSettings
from ...producers.synthetic.catalog import GENRES
from ...producers.synthetic.dataset import GENRE_COUNT, SCALE, SPAN_MS, START_MS, SyntheticDataset
from ...stream.events.batch import AliasColumns, EventBatch, InteractionColumns, LinkColumns, RatingColumns
from ..output.console import create_progress, print_table, stdout_console
from .drift_chart import render_drift_chart
from .startup import load_kernels, print_introduction

_NEW_USER_ID = "zoe"
_VISITOR_ID, _ACCOUNT_ID = "visitor-17", "max"
_LIST_LENGTH = 5
_BATCH_SIZE = 256


def run_walkthrough(settings: ModelSettings) -> None:
    dataset = SyntheticDataset(seed=settings.seed)
    batch = dataset.to_event_batch()
    print_introduction(dataset)
    load_kernels(settings)
    service = LocalService(settings, SCALE)
    _show_rebuilds(service, batch)
    _show_new_user(service, dataset)
    _show_visitor(service)
    _show_evaluation(settings, batch)
    stdout_console.print("Watch it live:     thawrec demo --serve\nTry your own data: thawrec evaluate --ratings FILE")


def _show_rebuilds(service: LocalService, batch: EventBatch) -> None:
    _print_heading("1. Each event is learned on arrival, and diff(t) triggers the rebuilds")
    with create_progress() as progress:
        task = progress.add_task("streaming", total=len(batch))
        for chunk in batch.iter_chunks(_BATCH_SIZE):
            service.processor.process_batch(chunk)
            progress.advance(task, len(chunk))
        service.processor.run_pending_jobs()
        service.publish()
        service.publish_global_keys()
    history = service.engine.history
    stdout_console.print("diff(t) sums the last model's errors. At its threshold, the model is rebuilt.\n")
    for line in render_drift_chart(history):
        stdout_console.print(line, style="cyan", no_wrap=True, crop=True)
    rows = [
        (
            rebuild_number,
            f"{rebuild.events:,}",
            *(f"{value:,.0f}" for value in (rebuild.diff_before, rebuild.threshold, rebuild.diff_after)),
        )
        for rebuild_number, rebuild in enumerate(history.rebuilds, 1)
        if rebuild.cause == "threshold"
    ]
    print_table(["rebuild", "at event", "diff(t)", "crossed threshold", "diff(t) after"], rows[-3:])


def _show_new_user(service: LocalService, dataset: SyntheticDataset) -> None:
    _print_heading("2. A new user's list changes with each event")
    item_ids = _show_list(service, f"{_NEW_USER_ID} signs up. She has no events, so she gets the default list.")

    genre = (_get_genre_index(item_ids[0]) + 1) % GENRE_COUNT
    users, items, values, _ = dataset.ratings
    like_counts = np.bincount(users[(items % GENRE_COUNT == genre) & (values >= 4)], minlength=dataset.user_count)
    friend_id, timestamps_ms = f"u{like_counts.argmax()}", np.array([START_MS + SPAN_MS])
    link = LinkColumns([_NEW_USER_ID], [friend_id], np.ones(1, np.float32), timestamps_ms, np.ones(1, np.bool_))
    service.processor.process_batch(EventBatch(links=link))
    item_ids = _show_list(service, f"She befriends {friend_id}, who likes {GENRES[genre].name.lower()}.")

    rating = RatingColumns(
        [_NEW_USER_ID], item_ids[:1], np.full(1, 5, np.float32), timestamps_ms, np.zeros(1, np.bool_)
    )
    service.processor.process_batch(EventBatch(rating))
    title = service.store.titles(item_ids)[item_ids[0]]
    _show_list(service, f"She gives 5 stars to {title}, which is removed from her list.")


def _show_visitor(service: LocalService) -> None:
    _print_heading("3. Views count too, and follow a visitor into their account")
    genre = (_get_genre_index(service.store.get(_VISITOR_ID, 1)["items"][0]) + 2) % GENRE_COUNT
    item_ids, timestamps_ms = [f"i{genre}", f"i{genre + GENRE_COUNT}"], np.full(2, START_MS + SPAN_MS)
    views = InteractionColumns([_VISITOR_ID] * 2, item_ids, ["view"] * 2, timestamps_ms, np.zeros(2, np.bool_))
    service.processor.process_batch(EventBatch(interactions=views))
    service.processor.process_batch(EventBatch(aliases=AliasColumns([_ACCOUNT_ID], [_VISITOR_ID], timestamps_ms[:1])))
    caption = f"{_VISITOR_ID} views two books of the genre {GENRES[genre].name.lower()}, and signs up as {_ACCOUNT_ID}."
    _show_list(service, caption, _ACCOUNT_ID)


def _show_list(service: LocalService, caption: str, user_id: str = _NEW_USER_ID) -> list[str]:
    """Publish the pending lists, print the list of `user_id` under `caption`, and return its item IDs."""
    service.publish()
    recommendations = service.store.get(user_id, _LIST_LENGTH)
    titles = service.store.titles(recommendations["items"])
    stdout_console.print(f"\n{caption}")
    for item_id, reason in zip(recommendations["items"], recommendations["reasons"], strict=True):
        genre_name = GENRES[_get_genre_index(item_id)].name
        stdout_console.print(Text.assemble(f"  {titles[item_id]:<44}", (f"{genre_name:<17}", "dim"), (reason, "cyan")))
    return recommendations["items"]


def _show_evaluation(settings: ModelSettings, batch: EventBatch) -> None:
    _print_heading("4. Ranking quality for cold users, compared with popularity")
    evaluation_settings = settings.extract_model_settings(top_k=10)
    strategy_names = list(dict.fromkeys([settings.strategy, "popularity"]))
    with create_progress() as progress:
        progress.add_task("evaluating", total=None)
        cold_segment = compare_strategies(batch, SCALE, evaluation_settings, strategy_names).segments["cold"]
    stdout_console.print(
        f"The last 20% of the ratings are the test set, against which the lists of {cold_segment.user_count:,} users "
        f"with at most {settings.cold_ratings} earlier ratings were scored. ± is a 95% confidence interval."
    )
    rows = [
        (strategy_name, format_estimate(result.ndcg), format_estimate(result.recall))
        for strategy_name, result in cold_segment.strategies.items()
    ]
    print_table(["strategy", "nDCG@10", "recall@10"], rows)


def _get_genre_index(item_id: str) -> int:
    return int(item_id.removeprefix("i")) % GENRE_COUNT


def _print_heading(text: str) -> None:
    stdout_console.print(f"\n{text}", style="bold")
