"""Creates the recommender of a strategy. Only its module is imported, since each one loads its own kernels."""

from importlib import import_module

from ..model import Model
from ..numeric.arrays import StateDict
from ..settings import StrategyName
from .base import Recommender


def create_recommender(
    model: Model, state: StateDict | None = None, strategy: StrategyName | None = None
) -> Recommender:
    """Return the recommender for `strategy`, by default the model's. `state` is a result of its `get_state`."""
    spec = model.settings.extract_model_settings(strategy=strategy or model.settings.strategy).strategy_spec
    recommender_class: type[Recommender] = getattr(import_module(f".{spec.module_name}", __package__), spec.class_name)
    return recommender_class(model, state)
