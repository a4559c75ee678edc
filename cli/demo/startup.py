"""The first steps of both demo modes."""

from ...consumers.runtime.precompile import precompile_kernels
from ...models.settings import ModelSettings
from ...producers.synthetic.dataset import SCALE, SyntheticDataset
from ..output.console import create_progress, stdout_console
from ..output.jit_compilation import report_jit_compilation


def print_introduction(dataset: SyntheticDataset) -> None:
    stdout_console.print("thawrec demo", style="bold")
    stdout_console.print(
        f"This data is generated: {dataset.user_count:,} users with known genre preferences, "
        f"{dataset.item_count:,} fictional books, {len(dataset.ratings.ts):,} ratings and "
        f"{len(dataset.friendships.ts):,} friendships."
    )


def load_kernels(settings: ModelSettings) -> None:
    """Compile or load the kernels of `settings.strategy`, with a progress display."""
    with report_jit_compilation(), create_progress() as progress:
        progress.add_task("kernels", total=None)
        precompile_kernels(settings, SCALE)
