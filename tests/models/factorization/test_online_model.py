import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.rating_tables import generate_rating_table, make_index_range, train_factor_model
from thawrec.models.factorization.online_model import OnlineFactorModel, predict_rating


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("rating_count", "group_count", "rank"), [(2000, 2, 15), (3000, 2, 4), (6000, 4, 15), (6000, 4, 40)]
)
def test_latent_groups_are_recovered(rating_count, group_count, rank, seed):
    snapshot = train_factor_model(
        generate_rating_table(rating_count, group_count=group_count, seed=seed), rank=rank, seed=seed
    )[0].create_snapshot(200, 100)
    rows = snapshot.user[:, :-1] @ snapshot.item[:, :-1].T + snapshot.item[:, -1]
    preferred_groups = rows.reshape(200, -1, group_count).mean(axis=1).argmax(axis=1)
    assert np.mean(preferred_groups == np.arange(200) % group_count) > 0.95


def test_learn_rows_returns_prior_predictions_and_ignores_batch_size():
    table = generate_rating_table(400)
    batch_model, predictions = train_factor_model(table)
    model = OnlineFactorModel((1.0, 5.0))
    for row in range(400):
        user, item = int(table[0][row]), int(table[1][row])
        assert np.clip(predict_rating(model.current, user, item), 1, 5) == pytest.approx(predictions[row], abs=1e-5)
        model.reserve(user + 1, item + 1)
        model.learn_rows(make_index_range(row, row + 1), *(column[: row + 1] for column in table))
    np.testing.assert_equal(model.create_snapshot(200, 200), batch_model.create_snapshot(200, 200))


@given(st.lists(st.integers(0, 59), min_size=1, max_size=30, unique=True), st.data())
def test_no_prediction_depends_on_a_future_rating(updated_rows, data):
    rows = np.concatenate([make_index_range(60, 70), updated_rows, make_index_range(70, 80)], dtype=np.int32)
    current_index = data.draw(st.integers(0, len(rows) - 1))
    users, items, values = generate_rating_table(80, 12, 12)
    predictions = []
    for future_value in (1, 5):
        model, _ = train_factor_model((users[:60], items[:60], values[:60]))
        changed_values = values.copy()
        changed_values[rows[current_index:]] = future_value
        predictions.append(model.learn_rows(rows, users, items, changed_values)[: current_index + 1])
    np.testing.assert_equal(*predictions)


@pytest.mark.parametrize(("multiplier", "offset"), [(20, 0), (1e8, -5e8), (1e-6, 0), (1, 1000)])
def test_predictions_are_invariant_to_affine_scaling(multiplier, offset):
    users, items, values = generate_rating_table()
    _, predictions = train_factor_model((users, items, values))
    _, scaled_predictions = train_factor_model(
        (users, items, values * np.float32(multiplier) + np.float32(offset)),
        (multiplier + offset, 5 * multiplier + offset),
    )
    assert np.abs((scaled_predictions - offset) / multiplier - predictions).mean() < 0.01


def test_too_wide_scale_does_not_change_predictions():
    table = generate_rating_table()
    assert train_factor_model(table, (0.0, 1e9))[1][1:].clip(1, 5) == pytest.approx(train_factor_model(table)[1][1:])


@given(
    st.sampled_from([(1.0, 5.0), (-1e9, 1e9), (0.0, 1e-40), (1e9 - 64, 1e9)]),
    st.sampled_from([1, 8, 15, 16, 256]),
    st.lists(
        st.tuples(
            st.sampled_from([1, 2, 200]),
            st.sampled_from([1, 2, 200]),
            st.lists(st.sampled_from([0, 1e-30, 1e-9, 0.5, 1, np.nan]), min_size=1, max_size=3),
        ),
        min_size=1,
        max_size=4,
    ),
)
def test_factors_stay_finite(scale, rank, phases):
    rng = np.random.default_rng(0)
    tables = [
        (rng.integers(user_count, size=900), rng.integers(item_count, size=900), np.resize(pattern, 900))
        for user_count, item_count, pattern in phases
    ]
    users, items, fractions = map(np.concatenate, zip(*tables, strict=True))
    values = (scale[0] + fractions * (scale[1] - scale[0])).astype(np.float32)
    model, predictions = train_factor_model((users.astype(np.int32), items.astype(np.int32), values), scale, rank=rank)
    assert (np.isfinite(predictions) == np.isfinite(values)).all()
    assert all(np.isfinite(array).all() for array in model.weights)


def test_predict_rating_equals_the_equation_with_zeros_for_unknown_indices():
    mean, user, item = snapshot = train_factor_model(generate_rating_table())[0].create_snapshot(200, 100)
    assert predict_rating(snapshot, 3, 7) == pytest.approx(
        mean + user[3, -1] + item[7, -1] + user[3, :-1] @ item[7, :-1]
    )
    assert predict_rating(snapshot, 200, 7) == predict_rating(snapshot, -1, 7) == pytest.approx(mean + item[7, -1])
    assert predict_rating(snapshot, 3, 100) == pytest.approx(mean + user[3, -1])


def test_restoring_or_refitting_gives_the_same_model():
    table = generate_rating_table()
    restored, refitted = OnlineFactorModel((1.0, 5.0)), train_factor_model(generate_rating_table(seed=1))[0]
    restored.load_state(train_factor_model([column[:1000] for column in table])[0].prepare_state(200, 200)())
    restored.learn_rows(make_index_range(1000, 3000), *table)
    refitted.fit(*table)
    for model in (restored, refitted):
        np.testing.assert_equal(model.prepare_state(200, 200)(), train_factor_model(table)[0].prepare_state(200, 200)())


def test_first_new_users_after_a_restore_cause_no_reallocation():
    restored = OnlineFactorModel((1.0, 5.0))
    restored.load_state(train_factor_model(generate_rating_table())[0].prepare_state(200, 200)())
    initial_weights = restored.weights
    restored.reserve(250, 0)
    assert restored.weights is initial_weights


def test_erased_user_has_zero_weights():
    users, items, values = generate_rating_table()
    model, _ = train_factor_model((users[:2000], items[:2000], values[:2000]))
    values[users == 5] = np.nan
    model.erase_users(make_index_range(5, 6))
    model.learn_rows(make_index_range(2000, 3000), users, items, values)
    assert not model.weights.user_factors[5].any()
    assert not model.weights.user_state[5].any()


def test_factors_adapt_to_updated_ratings():
    users, items, values = generate_rating_table(6000)
    model, _ = train_factor_model((users, items, values))
    errors = model.learn_rows(make_index_range(0, 6000), users, items, 6 - values) - (6 - values)
    snapshot = model.create_snapshot(200, 100)
    assert np.abs(errors[:100]).mean() > 2
    assert (
        np.mean(
            [
                abs(predict_rating(snapshot, user, item) - 6 + value)
                for user, item, value in zip(users, items, values, strict=True)
            ]
        )
        < 0.7
    )


@pytest.mark.parametrize("high", [5.0, 1e9])
def test_state_is_usable_if_the_first_unequal_ratings_arrive_before_it_is_copied(high):
    users, items, values = generate_rating_table()
    table = users, items, np.where(make_index_range(0, 3000) < 2000, high, values * (high / 5)).astype(np.float32)
    model, _ = train_factor_model([column[:1900] for column in table], (0.0, high))
    get_state = model.prepare_state(200, 200)
    model.learn_rows(make_index_range(1900, 2100), *table)
    restored = OnlineFactorModel((0.0, high))
    restored.load_state(get_state())
    uninterrupted, resumed = (
        model.learn_rows(make_index_range(2100, 3000), *table),
        restored.learn_rows(make_index_range(1900, 3000), *table)[200:],
    )
    assert np.abs(resumed - table[2][2100:]).mean() < 1.05 * np.abs(uninterrupted - table[2][2100:]).mean()
    assert np.abs(restored.weights.item_factors[:, :-1]).max() < 10
