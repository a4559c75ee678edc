"""The served model as a Python object, with no Kafka and no Redis."""

from ..stream.errors import ThawrecError
from .inputs import InputWarning
from .recommender import Recommender

__all__ = ["InputWarning", "Recommender", "ThawrecError"]
