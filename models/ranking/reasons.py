"""The reasons for which an item is listed, and their published codes."""

from enum import IntEnum


class Reason(IntEnum):
    """The values index arrays in memory. Only the codes are published or stored."""

    POPULAR = 0  # many users rated or liked the item
    TRENDING = 1  # many users liked it recently
    FRIENDS = 2  # the user's followees liked it
    NETWORK = 3  # two-hop neighbors or followers liked it
    CLUSTER = 4  # the cluster that is selected for the user prefers it
    NEIGHBORS = 5  # users who rated the same items liked it
    PREDICTED = 6  # the factor model predicts a high rating
    CATEGORY = 7  # it shares categories with the user's rated items
    INTERESTS = 8  # it is in a category of the user's stated interests
    ATTRIBUTES = 9  # users with similar attributes prefer it
    PERCEPTION = 10  # users with a similar perception vector prefer it
    SIMILAR = 11  # it is liked by the same users as the user's liked items
    TITLE = 12  # its title shares a rare word with one of the user's recent items
    NEW = 13  # it is among the newest items
    CONTENT = 14  # its text, categories, attributes or embedding resemble those of a seed
    EXPLORE = 15  # it is new and has little feedback, and is shown to collect some


_CODES = {
    Reason.POPULAR: "popular",
    Reason.TRENDING: "trending",
    Reason.FRIENDS: "friends",
    Reason.NETWORK: "network",
    Reason.CLUSTER: "cluster",
    Reason.NEIGHBORS: "neighbours",
    Reason.PREDICTED: "predicted",
    Reason.CATEGORY: "category",
    Reason.INTERESTS: "interests",
    Reason.ATTRIBUTES: "attributes",
    Reason.PERCEPTION: "perception",
    Reason.SIMILAR: "similar",
    Reason.TITLE: "title",
    Reason.NEW: "new",
    Reason.CONTENT: "content",
    Reason.EXPLORE: "explore",
}
REASON_CODES = [_CODES[Reason(value)] for value in range(len(Reason))]
"""The published code of each `Reason` value. Codes never change."""

REASONS_REQUIRING_SUPPORT = frozenset(
    {
        Reason.TRENDING,
        Reason.FRIENDS,
        Reason.NETWORK,
        Reason.CLUSTER,
        Reason.NEIGHBORS,
        Reason.ATTRIBUTES,
        Reason.PERCEPTION,
        Reason.SIMILAR,
        Reason.CONTENT,
        Reason.CATEGORY,
        Reason.INTERESTS,
    }
)
"""The pipeline gives these reasons only where an extractor has set `FeatureBatch.is_supported`."""
