"""The routes that return a list."""

from collections.abc import Sequence
from typing import Any

import orjson
from fastapi import FastAPI, HTTPException, Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import ValidationError, create_model
from starlette.concurrency import run_in_threadpool
from starlette.convertors import PathConvertor, register_url_convertor

from ..stream.events.limits import MAX_ID_CHARS
from ..stream.queries.list_request import InvalidRequestError, ListKind
from ..stream.redis.key_schema import Recommendations
from ..stream.redis.stored_lists import filter_list
from .metrics import ServerMetrics
from .readers import AsyncListReader
from .schemas import ListQuery, RecommendationQuery, RecommendationResponse, UserRecommendationQuery


class _MultilinePathConvertor(PathConvertor):
    regex = r"[\s\S]*"  # Starlette's `path` convertor stops at a line break, which an ID may contain


register_url_convertor("multiline_path", _MultilinePathConvertor())

_RESPONSE_MODEL = create_model("List", __base__=RecommendationResponse)  # the released name in /openapi.json
_PATH_PARAMETER_DESCRIPTIONS = {
    "user": "The user ID.",
    "item": "The item ID.",
    "name": "`trending`, `popular`, `new`, or `category:` and a category in any letter case, as in `category:Comedy`.",
}
_REPEATED_PARAMETERS = frozenset({"exclude", "filter", "seed", "candidate"})
_PAGE_PARAMETERS = frozenset({"offset", "filter", "seed", "candidate"})
_OPTIONAL_VALUE_PARAMETERS = frozenset({"k", "offset", "exclude", "titles", "user"})
"""An empty value of these is ignored. Ignoring an empty `filter` or `candidate` would widen the list."""
_EMPTY_USER_ERROR = {"type": "string_too_short", "loc": ("path", "user"), "msg": "The user ID must not be empty"}
_ERROR_DESCRIPTIONS = {
    401: "The token is missing or wrong.",
    422: "A parameter is unknown, malformed or past its limit.",
    503: "Redis is unavailable, or the request needs a consumer and none answered within a second.",
}


def add_list_routes(app: FastAPI, reader: AsyncListReader, metrics: ServerMetrics) -> None:
    # `name` determines the released operationId.
    @app.get(
        "/users/{user:multiline_path}/recommendations",
        name="recommendations",
        **_build_openapi_options(RecommendationQuery, "user"),
    )
    async def get_recommendations(request: Request) -> Response:
        """Returns a user's list, or the default list with `fallback` set if the user has none."""
        if not (user_id := request.path_params["user"]):
            raise RequestValidationError([_EMPTY_USER_ERROR])
        return await _build_response(reader, metrics, "user", user_id, _parse_query(request, RecommendationQuery))

    @app.get("/recommendations", name="recommendations_by_query", **_build_openapi_options(UserRecommendationQuery))
    async def get_recommendations_by_query(request: Request) -> Response:
        """The same, with the ID in the query. Clients remove `.` and `..` from a path, and some proxies alter `%2F`."""
        query = _parse_query(request, UserRecommendationQuery)
        return await _build_response(reader, metrics, "user", query.user, query)

    @app.get("/items/{item:multiline_path}/similar", name="similar", **_build_openapi_options(ListQuery, "item"))
    async def get_similar_items(request: Request) -> Response:
        """Returns the items that are similar to an item, or the default list with `fallback` set if it has none."""
        return await _build_response(
            reader, metrics, "similar", request.path_params["item"], _parse_query(request, ListQuery)
        )

    named_list_options = _build_openapi_options(ListQuery, "name")
    named_list_options["responses"][404] = {"description": "No list has this name."}

    @app.get("/lists/{name:multiline_path}", name="named_list", **named_list_options)
    async def get_named_list(request: Request) -> Response:
        """Returns a list that is the same for every user. That of an unknown category is empty."""
        return await _build_response(
            reader, metrics, "named", request.path_params["name"], _parse_query(request, ListQuery)
        )


async def _build_response(
    reader: AsyncListReader, metrics: ServerMetrics, kind: ListKind, key: str, query: ListQuery
) -> Response:
    options = {name: getattr(query, name) for name in query.model_fields_set & _PAGE_PARAMETERS}
    recommendations: Any
    if options or kind != "user":
        recommendations = await _read_page(reader, kind, key, query, options)
    else:
        recommendations = await reader.get(key, None if query.exclude else query.k)
        if query.exclude:
            filter_list(recommendations, query.k, _split_item_ids(query.exclude, set(recommendations["items"])))
    metrics.record_lookup(kind, is_fallback=recommendations["fallback"])
    if query.titles:
        item_ids = [*recommendations["items"], *filter(None, recommendations.get("because", ()))]
        recommendations["titles"] = await run_in_threadpool(reader.blocking.titles, item_ids)
    return Response(orjson.dumps(recommendations), media_type="application/json")


async def _read_page(
    reader: AsyncListReader, kind: ListKind, key: str, query: ListQuery, options: dict[str, Any]
) -> Recommendations:
    """The items are not known yet, so a value of `exclude` counts both as one ID and as a comma-separated list."""
    item_ids = {
        *_split_item_ids(query.exclude, set()),
        *(value for value in query.exclude if len(value) <= MAX_ID_CHARS),
    }
    try:
        return await reader.get_page(kind, key, query.k, item_ids - {""}, **options)
    except InvalidRequestError as error:
        if error.parameter == "name":
            raise HTTPException(404, str(error)) from None
        location = "path" if error.parameter in _PATH_PARAMETER_DESCRIPTIONS else "query"
        details = {"type": "value_error", "loc": (location, error.parameter), "msg": error.reason}
        raise RequestValidationError([details]) from None


def _split_item_ids(values: Sequence[str], listed_item_ids: set[str]) -> list[str]:
    """Split `values` at commas and strip whitespace. An ID may contain both, so one in `listed_item_ids` is kept."""
    return [
        item_id if item_id in listed_item_ids else item_id.strip()
        for value in values
        for item_id in ([value] if value in listed_item_ids else value.split(","))
    ]


def _parse_query[Q: ListQuery](request: Request, query_class: type[Q]) -> Q:
    """Validate the query string.

    FastAPI's query parameter models would add about 50 µs of CPU time to a lookup that takes about 170 µs.
    """
    values: dict[str, Any] = {}
    for name, value in request.query_params.multi_items():
        if not value and name in _OPTIONAL_VALUE_PARAMETERS:
            continue
        if name in _REPEATED_PARAMETERS:
            values.setdefault(name, []).append(value)
        else:
            values[name] = value
    try:
        return query_class.model_validate(values)
    except ValidationError as error:
        errors = error.errors(include_url=False, include_input=False)
        raise RequestValidationError([details | {"loc": ("query", *details["loc"])} for details in errors]) from None


def _build_openapi_options(query_class: type[ListQuery], *path_names: str) -> dict[str, Any]:
    """Return the route arguments that document `query_class`, which FastAPI cannot infer from `_parse_query`."""
    path_parameters = [
        {
            "name": name,
            "in": "path",
            "required": True,
            "description": _PATH_PARAMETER_DESCRIPTIONS[name],
            "schema": {"type": "string", "minLength": 1},
        }
        for name in path_names
    ]
    query_parameters = [
        {"name": name, "in": "query", "description": schema.pop("description"), "schema": schema}
        for name, schema in query_class.model_json_schema()["properties"].items()
    ]
    return {
        "response_model": _RESPONSE_MODEL,
        "response_description": "The list.",
        "responses": {code: {"description": description} for code, description in _ERROR_DESCRIPTIONS.items()},
        "openapi_extra": {"parameters": [*path_parameters, *query_parameters]},
    }
