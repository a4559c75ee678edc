import doctest
import pickle
import subprocess
import sys

import pytest
from river import checks

from tests.support.rating_tables import generate_rating_table, train_factor_model
from thawrec.models import BiasedMF
from thawrec.models.factorization import river_estimator


def test_river_estimator_checks_pass():
    checks.check_estimator(BiasedMF(scale=(1, 5)))


def test_docstring_example_passes():
    results = doctest.testmod(river_estimator)
    assert results.attempted
    assert not results.failed


def test_predictions_equal_the_online_model():
    users, items, values = generate_rating_table(500)
    for column in (users, items):
        indices = {}
        column[:] = [indices.setdefault(raw_id, len(indices)) for raw_id in column.tolist()]
    model = BiasedMF()
    for user, item, value, expected in zip(
        users, items, values, train_factor_model((users, items, values))[1], strict=True
    ):
        assert model.predict_one(f"u{user}", f"i{item}") == pytest.approx(expected, abs=1e-4)
        model.learn_one(f"u{user}", f"i{item}", value)
        model = pickle.loads(pickle.dumps(model))


def test_predictions_and_rejected_ratings_do_not_change_the_model():
    model = BiasedMF()
    model.learn_one("zoe", "i1", 4)
    initial_state = pickle.dumps(model)
    model.rank("nobody", {"i1", "nothing"})
    with pytest.raises(ValueError, match="NaN"):
        model.learn_one("fred", "i2", float("nan"))
    assert pickle.dumps(model) == initial_state


def test_rating_outside_the_scale_is_clipped():
    model = BiasedMF()
    model.learn_one("zoe", "i1", float("inf"))
    assert model.predict_one("zoe", "i1") == 5


@pytest.mark.parametrize("options", [{"scale": (5, 1)}, {"scale": (0, float("nan"))}, {"n_factors": 0}])
def test_invalid_parameters_are_rejected(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        BiasedMF(**options)


def test_package_imports_river_and_numba_lazily():
    code = "import sys, thawrec.models; assert not {'river', 'numba'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
