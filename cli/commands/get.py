"""Print a user's list from Redis, the items that are similar to an item, or a named list.

  thawrec get zoe --filter category:Comedy --filter=-certificate:18
  thawrec get --similar i1
  thawrec get --list trending

A user or item without a list gets the default list. A running consumer answers filters, seeds, candidates, and offsets
past the stored list.
"""

import time
from typing import Any
lazy import json

from pydantic import Field

from ...stream.errors import ThawrecError
from ...stream.queries.list_request import ListKind
from ...stream.redis.key_schema import Recommendations
from ...stream.redis.settings import RedisSettings
from ...stream.setting_types import ShellArgumentList
from ..settings import JsonOutputSettings
lazy from ..output.console import print_line, print_table


class CommandSettings(RedisSettings, JsonOutputSettings):
    user: str = Field(
        description="the user ID; with --similar, an item ID; with --list, a name",
        json_schema_extra={"positional": True},
    )
    is_item: bool = Field(False, alias="similar", description="print the items that are similar to an item")
    is_list_name: bool = Field(False, alias="list", description="print trending, popular, new or category:PATH")
    top_k: int | None = Field(None, ge=1, description="the maximum number of items to print")
    offset: int | None = Field(None, ge=0, description="the number of items to skip")
    exclude: ShellArgumentList = Field([], description="an item ID to leave out; repeatable")
    filter: ShellArgumentList = Field([], description="ATTRIBUTE:VALUE, or -ATTRIBUTE:VALUE to exclude; repeatable")
    seed_item: ShellArgumentList = Field([], description="an item ID to treat as just liked; repeatable")
    candidate: ShellArgumentList = Field([], description="rank only these item IDs; repeatable")


_HEADINGS: dict[ListKind, str] = {"user": "For {}", "similar": "Similar to {}", "named": "{}"}


def run_command(settings: CommandSettings) -> None:
    if settings.is_item and settings.is_list_name:
        raise ThawrecError("--similar and --list are mutually exclusive")
    kind: ListKind = "similar" if settings.is_item else "named" if settings.is_list_name else "user"
    options: dict[str, Any] = {"offset": settings.offset, "filter": settings.filter, "seed": settings.seed_item}
    options["candidate"] = settings.candidate
    options = {name: value for name, value in options.items() if value not in (None, [])}
    with settings.create_reader() as reader:
        if options or kind != "user":
            recommendations = reader.get_page(kind, settings.user, settings.top_k, settings.exclude, **options)
        else:
            recommendations = reader.get(settings.user, settings.top_k, settings.exclude)
        if recommendations["at"] is None and reader.get("")["at"] is None:
            raise ThawrecError(
                f"Redis at {reader.client_factory.address} has no such list, and no key {reader.keys.default}. "
                "Is 'thawrec consume' running with the same --namespace?"
            )
        if settings.print_json:
            print(json.dumps(recommendations))
        else:
            _print_recommendations(kind, settings.user, recommendations, reader.titles(recommendations["items"]))


def _print_recommendations(kind: ListKind, key: str, recommendations: Recommendations, titles: dict[str, str]) -> None:
    item_ids, because = recommendations["items"], recommendations.get("because", [])
    is_fallback = recommendations["fallback"]
    print_line(f"{key} has no list, so this is the default list" if is_fallback else _HEADINGS[kind].format(key))
    if recommendations["at"] is None:
        print_line("There is no such list.")
        return
    columns = {
        "#": range(1, len(item_ids) + 1),
        "item": item_ids,
        **({"title": [titles.get(item_id, "") for item_id in item_ids]} if titles else {}),
        "reason": recommendations["reasons"],
        **({"because": [item_id or "" for item_id in because]} if any(because) else {}),
        "score": [f"{score:.4g}" for score in recommendations["scores"]],
    }
    print_table(list(columns), zip(*columns.values(), strict=True))
    written_at = time.strftime("%F %T %Z", time.localtime(recommendations["at"]))
    print_line(f"Written {written_at}, from model {recommendations['model']}.")
