"""The query parameters and response bodies of the routes that return a list."""

from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field

from ..stream.queries.item_filter import MAX_FILTER_TERMS
from ..stream.queries.list_request import MAX_CANDIDATE_ITEMS, MAX_EXCLUDED_ITEMS, MAX_K, MAX_OFFSET, MAX_SEED_ITEMS


class ListQuery(BaseModel):
    """`ListRequest` checks the limits, which a plain lookup of a user's list does not have."""

    model_config = ConfigDict(extra="forbid")

    k: Annotated[int, Field(ge=0)] | None = Field(
        None, description=f"The maximum item count, up to {MAX_K}. The default is the length of the stored list."
    )
    offset: int | None = Field(
        None,
        description=f"The number of items to skip, up to {MAX_OFFSET}. With it, even as 0, a page may pass the end "
        "of the stored list.",
    )
    exclude: tuple[str, ...] = Field(
        (),
        description=f"Up to {MAX_EXCLUDED_ITEMS} item IDs to remove before `offset` and `k` are applied. "
        "Repeat the parameter, or separate IDs with commas.",
    )
    filter: tuple[str, ...] = Field(
        (),
        description=f"Up to {MAX_FILTER_TERMS} terms, one per parameter, such as `category:Comedy`. Terms on one "
        "attribute are alternatives, different attributes must all match, and a leading `-` excludes.",
    )
    titles: bool = Field(False, description="Include the item titles.")


class RecommendationQuery(ListQuery):
    seed: tuple[str, ...] = Field(
        (), description=f"Up to {MAX_SEED_ITEMS} item IDs to treat as just liked, one per parameter, oldest first."
    )
    candidate: tuple[str, ...] = Field(
        (), description=f"Up to {MAX_CANDIDATE_ITEMS} item IDs, one per parameter. Only these are ranked."
    )


class UserRecommendationQuery(RecommendationQuery):
    user: str = Field("", description="The user ID. If it is omitted, the list is that of an unknown user.")


class RecommendationResponse(BaseModel):
    items: list[str] = Field(description="Item IDs, best first.")
    scores: list[float] = Field(description="One score per item. Scores are comparable only within a list.")
    reasons: list[str] = Field(description="One stable code per item, such as `friends`, `cluster` or `popular`.")
    because: list[str | None] = Field(
        [], description="Per item, the ID of the user's own item or the seed that it is listed for, or null."
    )
    variant: str | None = Field(None, description="In an experiment, the variant that ranked a known user's list.")
    fallback: bool = Field(description="True if the user or item has no list, and this is the default list.")
    model: int = Field(description="The model version: the number of rebuilds before the list was ranked.")
    as_of: float | None = Field(description="The Unix time of the user's newest event that the list reflects.")
    at: float | None = Field(description="The Unix time when the list was ranked. Null if nothing is published yet.")
    titles: dict[str, str] = Field({}, description="With `titles=true`: the titles of `items` and `because`, by ID.")
