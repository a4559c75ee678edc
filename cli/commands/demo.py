"""Stream a synthetic dataset through the service's processing loop. No server is needed.

thawrec demo                     model rebuilds, a new user's list, and the ranking quality for cold users
thawrec demo --serve             a live stream, with the dashboard and the HTTP API at http://127.0.0.1:8000
thawrec demo --write data        the same events as five files, as input for the other commands
"""

from pathlib import Path

from pydantic import Field

from ...models.settings import ModelSettings
from ...stream.errors import ThawrecError
from ...web.settings import WebSettings
lazy from ...producers.json_encoder import JsonEventEncoder
lazy from ...producers.synthetic.dataset import SyntheticDataset
lazy from ..demo.live import run_live_demo
lazy from ..demo.walkthrough import run_walkthrough


class CommandSettings(WebSettings, ModelSettings):
    serve: bool = Field(False, description="stream a larger dataset in real time, and serve the dashboard")
    rate: float = Field(500, ge=1, le=100_000, description="with --serve: events per second")
    write: Path | None = Field(
        None,
        description="write ratings, interactions, social, users and items .jsonl files to this directory, and exit",
    )


def run_command(settings: CommandSettings) -> None:
    if settings.serve and settings.write:
        raise ThawrecError("--serve and --write are mutually exclusive")
    if settings.write:
        _write_dataset(settings.write, settings.seed)
    elif settings.serve:
        run_live_demo(settings, settings, settings.rate)
    else:
        run_walkthrough(settings)


def _write_dataset(output_directory: Path, seed: int) -> None:
    dataset = SyntheticDataset(seed=seed)
    batch = dataset.to_event_batch()
    batch.interactions = dataset.generate_interactions()
    contents = {
        output_directory / f"{events.event_type}.jsonl": "".join(events.lines.to_pylist()).encode()
        for events in JsonEventEncoder().encode(batch)
    }
    for path, content in contents.items():
        if path.exists() and path.read_bytes() != content:
            raise ThawrecError(f"{path} exists and has different content; pass an empty directory to --write")
    output_directory.mkdir(parents=True, exist_ok=True)
    for path, content in contents.items():
        path.write_bytes(content)
        print(f"wrote {len(content.splitlines()):,} generated events to {path}")
