import numpy as np
import pytest

from thawrec.models.feedback.relevance import RelevanceTransform


@pytest.mark.parametrize("scale", [(1, 5), (0, 10), (-10, 10), (0, 1)])
def test_relevance_is_the_same_on_every_scale(scale):
    ratings = np.float32(np.interp([0, 0.3, 0.575, 0.8, 1], [0, 1], scale))
    relevance = RelevanceTransform.from_scale(scale).to_linear_relevance(ratings)
    assert relevance == pytest.approx([0, 0, 0.5, 1, 1], abs=1e-5)
