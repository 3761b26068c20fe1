"""A table φ as its user has it: its result, its predictor, and the export to Keras."""

import warnings

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import Ridge

import stepsmith
from stepsmith.adaptation.networks.base import HEAD
from stepsmith.core.phi import first_phi, start_of, without
from stepsmith.errors import DivergedError, InputError, SpecError
from stepsmith.formats.weights import Weights
from stepsmith.kinds.table.rows import support_shares
from stepsmith.learned import Learned
from stepsmith.rules import parse_method, rule_for
from tests.support.models import keras, layers
from tests.support.tables import (
    assert_export_agrees,
    by_hand,
    rows_behind,
    run_for,
    scored_by_the_predictor,
    shops,
    table,
)

SHOPS, NEW = shops(), shops(6, 40, seed=1)
SETTINGS = {
    "method": {"input_bias": -3},
    "outer": {"steps": 16},
    "evaluation": {"baselines": ["pooled", "pooled_finetune", "trees", "support_mean"]},
}


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    SHOPS.to_csv(path := tmp_path_factory.mktemp("private") / "sales.csv", index=False)
    return path


@pytest.fixture(scope="module")
def trained(path):
    return stepsmith.train(table(path, **SETTINGS), out=path.with_name("phi"))


@pytest.fixture(scope="module")
def learned(trained, path):
    return stepsmith.load(path.with_name("phi"))


@pytest.fixture(scope="module")
def study(path):
    return run_for(table(path, **SETTINGS)).study


@pytest.fixture(scope="module")
def tasks(study):
    batch = study.family.batch("test", 0, study.family.tasks_in_an_item)
    return rows_behind(batch, SHOPS, study.provenance.table.encoding)[:8]


@pytest.fixture(scope="module")
def errors(study, tasks):
    """Of a function from support rows and queries to predictions, in each test task."""
    variance = SHOPS.sales[SHOPS.shop.isin(study.family.parts["train"].names)].var(ddof=0)
    return lambda predict: np.array(
        [np.mean((predict(few, new) - new.sales) ** 2) / variance for few, new in tasks]
    )


def baseline(trained, name):
    return next(each for each in trained.result.baselines if each.name == name)


def test_the_predictor_gives_what_was_scored_and_shown(trained, learned, tasks, errors):
    found = errors(lambda few, new: learned.adapt(few).predict(new))
    assert trained.result.learned.mean == pytest.approx(found.mean(), rel=1e-4)
    shown, queries = trained.result.predictions, pd.concat(new for _, new in tasks)
    assert (shown.groups, shown.true) == (list(queries.shop), pytest.approx(list(queries.sales)))
    predicted = np.concatenate([learned.adapt(few).predict(new) for few, new in tasks])
    assert shown.predicted == pytest.approx(predicted, rel=1e-5)


def test_intervals_are_over_groups(trained, learned, errors):
    means = errors(lambda few, _: few.sales.mean())
    gaps = errors(lambda few, new: learned.adapt(few).predict(new)) - means
    found, of_groups = baseline(trained, "support_mean"), gaps.reshape(2, 4).mean(0)
    assert found.mean == pytest.approx(means.mean(), rel=1e-5)
    students_t_for_four = 3.18245
    expected = gaps.mean(), students_t_for_four * of_groups.std(ddof=1) / 2
    assert (found.difference.mean, found.difference.ci95) == pytest.approx(expected, rel=1e-3)
    assert trained.result.protocol.test_groups == 4
    assert any("only 4 groups" in each for each in trained.result.caveats)


@pytest.mark.parametrize("nothing", [None, {}, [], NEW[:0], NEW[:2].assign(sales=np.nan)])
def test_with_no_known_rows_the_pooled_baseline_predicts(trained, learned, errors, nothing):
    predictor = learned.adapt(nothing)
    found = errors(lambda _, new: predictor.predict(new))
    assert baseline(trained, "pooled").mean == pytest.approx(found.mean(), rel=1e-4)


def test_the_trees_are_scikit_learns_with_a_ridge_regression(trained, study, errors):
    found, training = baseline(trained, "trees"), study.family.parts["train"]
    chosen, encoding = found.settings, study.provenance.table.encoding
    trees = HistGradientBoostingRegressor(
        max_iter=chosen["trees"], max_leaf_nodes=chosen["leaves"], min_samples_leaf=10
    ).fit(training.inputs, training.targets[:, 0])

    def predict(few, new):
        x, y = by_hand(encoding, pd.concat([few, new]))
        pooled = trees.predict(x)
        terms = {"offset": np.ones(len(x)), "slope": pooled, "features": x}
        z = np.column_stack([chosen[f"ridge_{k}"] ** 0.5 * term for k, term in terms.items()])
        ridge = Ridge(fit_intercept=False).fit(z[:3], y[:3, 0] - pooled[:3])
        return encoding.target.decoded((pooled[3:] + ridge.predict(z[3:]))[:, None])

    assert found.mean == pytest.approx(errors(predict).mean(), rel=1e-4)


def test_phi_holds_no_group_and_no_path(trained, path):
    content = path.with_name("phi").read_bytes()
    assert b"colour" in content
    assert not any(each in content for each in (b"shop 0", b"shop 1", b"private", b"sales.csv"))


def test_groups_of_any_size_adapt_together_as_they_do_alone(learned):
    sizes = dict(zip(sorted(set(NEW.shop)), (1, 2, 3, 4, 17, 30), strict=True))
    few = NEW[NEW.index % 40 < NEW.shop.map(sizes)].sample(frac=1, random_state=0)
    new = NEW.drop(few.index).sample(frac=1, random_state=0)
    together = learned.adapt(few).predict(new)
    for shop in sizes:
        own = (each[each.shop == shop].drop(columns="shop") for each in (few, new))
        alone = learned.adapt(next(own)).predict(next(own))
        np.testing.assert_allclose(together[new.shop == shop], alone, rtol=1e-5)


@pytest.mark.parametrize("groups", [1, 2])
def test_a_rows_prediction_depends_on_no_other_row(learned, groups):
    predictor = learned.adapt(NEW[: 40 * groups])
    new = NEW[:5].assign(shop=["shop 00", "shop 01", "elsewhere", None, "shop 00"])
    new = new.assign(colour=["red", "pink", None, "blue", "red"], price=[5, None, 1e30, 4, 6])
    with warnings.catch_warnings(action="ignore"):
        alone = [predictor.predict(new[n : n + 1])[0] for n in range(5)]
        assert predictor.predict(new) == pytest.approx(alone, rel=1e-5)
    assert predictor.predict(new[:0]).shape == (0,)


def test_an_unknown_group_gets_the_pooled_model_and_a_warning(learned):
    with pytest.warns(UserWarning, match="no rows are known of shop 'shop 01'"):
        found = learned.adapt(NEW[:3]).predict(NEW[40:44])
    assert found == pytest.approx(learned.adapt().predict(NEW[40:44]))


def test_a_group_that_is_far_out_gets_its_average_and_spoils_no_other(learned):
    far = NEW[40:43].assign(sales=[1e6, 2e6, 6e6])
    with pytest.warns(UserWarning, match="could not fit the known rows of 'shop 01'"):
        predictor = learned.adapt(pd.concat([NEW[:3], far]))
    expected = [*learned.adapt(NEW[:3]).predict(NEW[38:40]), 3e6, 3e6]
    assert predictor.predict(NEW[38:42]) == pytest.approx(expected, rel=1e-5)
    with pytest.raises(DivergedError):
        predictor.keras_model("shop 01")


def test_paths_frames_and_columns_give_the_same(learned, tmp_path):
    few, new = NEW[37:43], NEW[35:45:9].drop(columns="sales")
    few.to_csv(tmp_path / "few.csv", sep=";", decimal=",", index=False)
    new.to_csv(tmp_path / "new.csv", index=False)
    expected = learned.adapt(few).predict(new)
    for known in (tmp_path / "few.csv", str(tmp_path / "few.csv"), few.to_dict("list")):
        for asked in (tmp_path / "new.csv", new, new.to_dict("list")):
            with warnings.catch_warnings(action="error"):
                assert learned.adapt(known).predict(asked) == pytest.approx(expected)


def test_the_exported_model_agrees(learned, tmp_path):
    new = NEW[40:44].assign(colour=["pink", "", "red", "blue"], price=[5, None, 1e9, 4])
    assert_export_agrees(learned.adapt(NEW[37:43]), new, tmp_path, "shop 01")


def test_a_wrong_use_names_its_cause(learned, tmp_path):
    predictor = learned.adapt(NEW[37:43])
    for use, cause in [
        (lambda: learned.adapt(NEW.drop(columns="sales")), "'sales'"),
        (lambda: learned.adapt(NEW[:2].assign(shop=["a", None])), "empty in 1 of the known rows"),
        (lambda: predictor.predict(NEW.drop(columns="price")), "'price'"),
        (lambda: predictor.predict(NEW.drop(columns="shop")), "need 'shop' too"),
        (lambda: predictor.predict_proba(NEW), "predicts a number"),
        (lambda: predictor.export(tmp_path / "a.keras"), "name one of 'shop 00'"),
        (lambda: predictor.export(tmp_path / "a.keras", "shop 05"), "no known rows of the group"),
        (learned.evaluate, "its file does not say where they are"),
    ]:
        with pytest.raises(InputError, match=cause):
            use()
    with pytest.raises(SpecError, match=r"task\.target.*differs from that of init_from"):
        learned.evaluate(SHOPS, target="price")
    with pytest.raises(SpecError, match="'price' is of type text, not number"):
        learned.evaluate(SHOPS.assign(price=SHOPS.colour))


def test_evaluating_on_a_grown_table_tests_no_group_that_phi_has_seen(learned, study):
    result = learned.evaluate(shops(40), evaluation={"tasks": 40, "baselines": []})
    tested = set(result.predictions.groups)
    assert tested & set(SHOPS.shop) == set(study.family.parts["test"].names)
    assert len(tested) == result.protocol.test_groups > 4


@pytest.mark.slow
def test_the_test_groups_have_no_say_in_phi(learned, study):
    is_test = SHOPS.shop.isin(study.family.parts["test"].names)
    changed = pd.concat([SHOPS[is_test][::2].assign(sales=0.0, colour="pink"), SHOPS[~is_test]])
    run = run_for(table(changed, **SETTINGS))
    np.testing.assert_equal(run.weights(run.train()).phi, learned.phi)


@pytest.fixture(scope="module")
def of_classes():
    """Its groups are numbers, its rows have an order, and only its head adapts."""
    classes = pd.cut(SHOPS.sales, [0, 95, 110, 999], labels=["c", "b", "a"])
    frame = SHOPS.assign(sales=classes, shop=SHOPS.index // 12)
    sizes = {"baselines": ["support_mean", "trees"]}
    spec = table(frame, task={"order": "day"}, method={"adapt": "head"}, evaluation=sizes)
    return stepsmith.train(spec), spec, frame


def test_a_groups_name_may_be_spelled_otherwise_or_be_no_number(of_classes, tmp_path):
    trained, _, frame = of_classes
    few, new = frame[9:15], frame[7:17:9]
    expected = trained.adapt(few).predict_proba(new)
    few.astype({"shop": float}).to_csv(path := tmp_path / "few.csv", index=False)
    np.testing.assert_allclose(trained.adapt(path).predict_proba(new), expected)
    few.assign(shop=["new"] * 3 + ["1"] * 3).to_csv(path, index=False)
    found = trained.adapt(path).predict_proba(new.assign(shop=["new", "1"]))
    np.testing.assert_allclose(found, expected)


def test_classes_are_predicted_as_they_were_scored(of_classes, tmp_path):
    trained, spec, frame = of_classes
    accuracy, loss = scored_by_the_predictor(trained, spec)
    assert trained.result.learned.mean == pytest.approx(accuracy)
    assert trained.result.learned.other_scores["loss"].mean == pytest.approx(loss, rel=1e-4)
    predictor = trained.adapt(frame[:3])
    assert predictor.classes == ["a", "b", "c"]
    assert_export_agrees(predictor, frame[3:9], tmp_path)
    with pytest.raises(InputError, match="not trained on the class 'd' of 'sales'"):
        trained.adapt(frame[:3].assign(sales="d"))


@pytest.mark.parametrize(
    ("kind", "optimizer"), [("maml", "SGD"), ("sgd", "SGD"), ("adam", "Adam")], ids=str
)
def test_a_classic_rule_adapts_as_keras_does(trained, path, kind, optimizer):
    stored = Weights.read(path.with_name("phi"))
    method = parse_method({"kind": kind, "inner_steps": 2, "learning_rate": 0.05})
    phi = without("gates/", stored.phi) | first_phi(rule_for(method), 0)
    header = stored.header.model_copy(update={"method": method})
    found = Learned(Weights(phi, header, stored.metadata)).adapt(NEW[:5]).predict(NEW[5:9])

    (x, y), start = by_hand(header.table.encoding, NEW[:9]), start_of(phi)
    model = keras.Sequential([keras.Input(x.shape[1:]), layers.Dense(4, "relu"), layers.Dense(1)])
    model.set_weights([start[name] for name in ("block0/kernel", "block0/offset", *HEAD)])
    model.compile(getattr(keras.optimizers, optimizer)(0.05), "mse", run_eagerly=True)
    for _ in range(2):
        model.train_on_batch(x[:5], y[:5], 5 * support_shares(np.ones((1, 5)))[0])
    assert found == pytest.approx(header.table.encoding.target.decoded(model(x[5:]).numpy()), 1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("method", ["meta_sgd", "adafactor"])
def test_another_method_trains_and_predicts_as_it_was_scored(method):
    spec = table(SHOPS, model={"norm": "layer"}, method={"kind": method})
    trained = stepsmith.train(spec)
    assert 0 < trained.metrics["gradient_norm"]["values"][0] < np.inf
    (error,) = scored_by_the_predictor(trained, spec)
    assert trained.result.learned.mean == pytest.approx(error, rel=1e-4)
