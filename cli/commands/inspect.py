"""Show all stored data about a user, their list, the terms of each score, and why an item is not listed.

  thawrec inspect zoe --why-not i7
  thawrec inspect zoe --state-dir state --from-checkpoint

A running consumer answers from its live model. If none does, the newest checkpoint in --state-dir is read, which is
safe while the service runs. Tables show the newest rows. --json prints all rows, as a data subject access request
requires.
"""

from dataclasses import replace
from pathlib import Path
from typing import Any
lazy import json
lazy import logging

from pydantic import Field

from ...stream.errors import ThawrecError, UnavailableError
from ...stream.queries.inspection_request import InspectionRequest
from ...stream.redis.settings import RedisSettings
from ...stream.setting_types import ShellArgumentList
from ..settings import JsonOutputSettings, UserSettings
lazy from ...consumers.checkpointing.store import list_state_directories, read_newest_checkpoint
lazy from ...consumers.inspection.report import create_report
lazy from ...consumers.processing.engine import RecommenderEngine
lazy from ...stream.redis.query_queue import UnansweredQueryError
lazy from ..output.explanation_report import print_explanation
lazy from ..output.jit_compilation import report_jit_compilation
lazy from ..output.logging import configure_logging
lazy from ..output.user_report import print_user_report


class CommandSettings(UserSettings, RedisSettings, JsonOutputSettings):
    state_dir: Path | None = Field(
        None, description="the checkpoint directory of 'consume' or 'replay', which is read if no consumer answers"
    )
    from_checkpoint: bool = Field(False, description="read --state-dir without asking a consumer")
    why_not: ShellArgumentList = Field([], description="explain the position or absence of this item ID; repeatable")
    filter: ShellArgumentList = Field([], description="ATTRIBUTE:VALUE, or -ATTRIBUTE:VALUE to exclude; repeatable")
    rows: int = Field(20, ge=1, description="the maximum number of rows in each table of events")


def run_command(settings: CommandSettings) -> None:
    configure_logging(level=logging.WARNING)
    request = InspectionRequest("user", settings.user, filter=settings.filter, why_not=settings.why_not)
    recommendations, answer, redis_error, cause = None, None, None, "--from-checkpoint is set"
    with settings.create_reader() as reader:
        try:
            if (stored_list := reader.get(settings.user))["at"] is not None:
                recommendations, request = stored_list, replace(request, published_items=stored_list["items"])
            if not settings.from_checkpoint:
                answer = reader.inspect_user(request)
        except UnansweredQueryError as error:
            cause = str(error)
        except UnavailableError as error:
            cause = redis_error = str(error)
    if answer and settings.print_json and _is_truncated(answer):
        answer, cause = None, f"{settings.user} has more rows than a consumer returns"
    if answer:
        answer = {"source": "service", "checkpoint": None, "checkpoint_at": None} | answer
    elif settings.state_dir:
        answer = _inspect_checkpoint(settings.state_dir, request)
    else:
        raise ThawrecError(f"{cause}. Pass --state-dir to read the newest checkpoint.")
    evidence = answer.pop("evidence")
    published_list = {**recommendations, "evidence": evidence} if recommendations else None
    report = {"user": settings.user, **answer, "list": published_list, "redis_error": redis_error}
    if settings.print_json:
        print(json.dumps(report))
    else:
        print_user_report(report, settings.rows)
        print_explanation(report["explanation"])


def _is_truncated(answer: dict[str, Any]) -> bool:
    return any(len(answer[name]) < row_count for name, row_count in answer.get("row_counts", {}).items())


def _inspect_checkpoint(state_directory: Path, request: InspectionRequest) -> dict[str, Any]:
    if not (loaded := read_newest_checkpoint(*list_state_directories(state_directory))):
        raise ThawrecError(f"{state_directory} contains no checkpoint; use the --state-dir of 'consume' or 'replay'")
    snapshot, path = loaded.checkpoint.snapshot, loaded.path
    source = {"source": "checkpoint", "checkpoint": str(path), "checkpoint_at": path.stat().st_mtime}
    with report_jit_compilation():
        return source | create_report(RecommenderEngine(snapshot.settings, snapshot.rating_scale, snapshot), request)
