"""A conventional implementation: a pydantic model per event, river's BiasedMF for ratings, and dicts for the rest."""

from collections import defaultdict

from pydantic import BaseModel

from .river_model import create_river_model


class Rating(BaseModel):
    user: str
    item: str
    rating: float
    ts: int


class Link(BaseModel):
    user: str
    friend: str
    mutual: bool = True
    weight: float = 1
    ts: int


class User(BaseModel):
    user: str
    attributes: dict[str, str] = {}
    interests: list[list[str]] = []
    perception: list[float] = []


class Item(BaseModel):
    item: str
    title: str = ""
    categories: list[list[str]] = []


class ReferencePipeline:
    """It stores no rating history, and writes no checkpoint."""

    def __init__(self) -> None:
        self._model = create_river_model()
        self._friends: defaultdict[str, dict[str, float]] = defaultdict(dict)
        self._users: dict[str, User] = {}
        self._items: dict[str, Item] = {}
        self.handlers = {
            "ratings": self.process_rating,
            "social": self.process_link,
            "users": self.process_user,
            "items": self.process_item,
        }

    def process_rating(self, line: bytes) -> None:
        event = Rating.model_validate_json(line)
        self._model.learn_one(event.user, event.item, event.rating)

    def process_link(self, line: bytes) -> None:
        event = Link.model_validate_json(line)
        self._friends[event.user][event.friend] = event.weight
        if event.mutual:
            self._friends[event.friend][event.user] = event.weight

    def process_user(self, line: bytes) -> None:
        event = User.model_validate_json(line)
        self._users[event.user] = event

    def process_item(self, line: bytes) -> None:
        event = Item.model_validate_json(line)
        self._items[event.item] = event
