"""What a table job reads of its table, what it says of it, and what it refuses."""

import numpy as np
import pandas as pd
import pytest

from stepsmith.adaptation.runner import Runs
from stepsmith.data.tables.reading import read_table
from stepsmith.errors import InputError, SpecError
from stepsmith.formats.series import Metric
from stepsmith.kinds.table import rows as table_rows
from stepsmith.kinds.table.giveaways import giveaways
from stepsmith.kinds.table.judge import GroupJudge
from tests.support.tables import data_for, parsed, rows_behind, run_for, shops, table

SHOPS = shops()


def names_in(data):
    return {part: set(rows.names) for part, rows in data.parts.items()}


@pytest.fixture(scope="module")
def data():
    return data_for(SHOPS)


def test_each_group_is_whole_and_in_one_part(data):
    names, target = names_in(data), data.header.encoding.target
    assert [len(names[part]) for part in ("train", "validation", "test")] == [12, 4, 4]
    assert set().union(*names.values()) == set(SHOPS.shop)
    for rows in data.parts.values():
        for name, start, size in zip(rows.names, rows.starts, rows.sizes, strict=True):
            sales = target.decoded(rows.targets[start : start + size])
            assert sorted(sales) == pytest.approx(sorted(SHOPS.sales[SHOPS.shop == name]))


def test_held_out_groups_have_no_say_in_the_encoding_or_the_training_rows(data):
    is_training = SHOPS.shop.isin(names_in(data)["train"])
    others = SHOPS[~is_training].iloc[::2].assign(sales=1e6, colour="pink", price=np.nan)
    others["day"] += pd.Timedelta(days=999)
    changed = data_for(pd.concat([others, SHOPS[is_training]]))
    assert changed.header == data.header
    np.testing.assert_equal(changed.parts["train"], data.parts["train"])
    scaling, sales = data.header.encoding.target.scaling, SHOPS.sales[is_training]
    assert scaling.mean + scaling.deviation == pytest.approx([sales.mean(), sales.std(ddof=0)])


def test_a_group_keeps_its_part_when_the_table_grows_or_shrinks(data):
    grown = data_for(shops(60)[lambda x: x.shop != "shop 00"], data.header)
    assert grown.header == data.header
    for part, names in names_in(grown).items():
        assert names & set(SHOPS.shop) == names_in(data)[part] - {"shop 00"}
        assert names - set(SHOPS.shop)
    with pytest.raises(InputError, match="leaves 0 of these groups for the test part"):
        data_for(SHOPS[SHOPS.shop.isin(names_in(data)["train"])], data.header)


def test_a_category_that_only_one_group_has_stays_out_of_the_header():
    header = data_for(SHOPS.assign(manager="boss of " + SHOPS.shop)).header
    assert "manager" in header.encoding.shapes
    assert "shop " not in header.model_dump_json()


def test_empty_cells_and_unseen_values_are_the_average_and_far_ones_are_cut_off():
    frame = SHOPS.assign(price=SHOPS.price.where(SHOPS.index % 5 > 0))
    encoding = data_for(frame, features=["price", "colour"]).header.encoding
    price, colour = encoding.features
    (mean,), (deviation,) = price.scaling.mean, price.scaling.deviation
    new = {"price": [None, mean + deviation, 1e9], "colour": ["pink", None, "red"]}
    red = np.eye(3)[colour.names.index("red")] - colour.levels.shares
    expected = [[0, 1, 0, 0, 0], [1, 0, 0, 0, 0], [price.bounds[1], 0, *red]]
    np.testing.assert_allclose(encoding.inputs(read_table(new)), expected, atol=1e-6)
    assert 4 < price.bounds[1] < 8


@pytest.mark.parametrize("task", [{}, {"order": "day"}, {"judged_on": "support"}], ids=str)
def test_a_task_is_of_one_group_and_its_queries_are_other_or_later_rows(task):
    frame = SHOPS[SHOPS.index % 12 < 4 + SHOPS.index // 12 % 9]  # From 4 to 12 rows in a group.
    study, seen = run_for(table(frame, task=task | {"jitter": 0})).study, set()
    for part, rows in study.family.parts.items():
        batch = study.family.batch(part, 0, 300)
        np.testing.assert_allclose(batch.queries.weights.sum(1), 1, rtol=1e-6)
        for support, queries in rows_behind(batch, frame, study.provenance.table.encoding):
            (shop,) = {*support.shop, *queries.shop}
            assert shop in rows.names
            assert len(support) == 3 or part == "train"
            assert (support.index.is_unique, queries.index.is_unique) == (True, True)
            shared = len(set(support.index) & set(queries.index))
            assert shared == (3 if "judged_on" in task else 0)
            assert "order" not in task or support.day.max() < queries.day.min()
            seen |= {*support.index, *queries.index}
    assert seen == set(frame.index)


def test_jitter_shifts_all_rows_of_a_training_task_alike_and_no_test_task():
    families = [run_for(table(SHOPS, task={"jitter": x})).study.family for x in (0, 1)]

    def shifts(part):
        batches = (each.batch(part, 0, 5) for each in families)
        plain, shifted = (np.hstack([x.support.images, x.queries.images]) for x in batches)
        return shifted - plain

    assert (shifts("train").any(), shifts("test").any()) == (True, False)
    assert np.ptp(shifts("train"), axis=1).max() < 1e-5


def test_luck_in_a_few_groups_is_rarely_called_better():
    """Two contenders are equally good. Each suits some groups, and there are 50 tasks of each."""
    rng, groups = np.random.default_rng(0), np.arange(200) % 4
    judge = GroupJudge(Metric("mean_squared_error", "loss", higher_is_better=False), groups)

    def runs():
        loss = 9 + rng.normal(size=4)[groups] + rng.normal(size=200)
        return Runs(1, {"loss": loss, "diverged": np.zeros(200)}, {}, {})

    verdicts = [judge.compare(runs(), "pooled", {}, runs()).verdict for _ in range(400)]
    assert 0 < verdicts.count("better") <= 20  # A 95% interval allows 10 on average.


def test_a_large_table_is_sampled_and_says_so(monkeypatch):
    monkeypatch.setattr(table_rows, "MOST_ROWS", 100)
    monkeypatch.setattr("stepsmith.kinds.table.data.MOST_ROWS", 100)
    for part, most in {"train": 60, "validation": 20, "test": 20}.items():
        monkeypatch.setitem(table_rows._MOST_ROWS_OF_A_PART, part, most)
    data = data_for(SHOPS, order="day")
    assert data.caveats == [
        "The table is large, so the job used the earliest 84 rows of 12 groups."
    ]
    rows = data.parts["train"]
    earliest = SHOPS[SHOPS.shop == rows.names[1]].sort_values("day").sales[:7]
    assert data.header.encoding.target.decoded(rows.targets[7:14]) == pytest.approx(list(earliest))


def test_small_groups_and_rows_with_empty_cells_are_left_out_and_named():
    frame = SHOPS.drop(index=range(9))
    frame.loc[[20, 21], "sales"], frame.loc[30, "shop"] = np.nan, None
    data = data_for(frame)
    assert data.caveats == [
        "3 of the 231 rows were left out, as 'sales' or 'shop' is empty.",
        "Groups of fewer than 4 rows were left out: 'shop 00'.",
    ]
    assert sum(len(rows.inputs) for rows in data.parts.values()) == 231 - 3 - 3


def named_giveaways(frame, **task):
    data = data_for(frame, **task)
    return [each.partition(":")[0] for each in giveaways(data.header.encoding, data.parts)]


def test_a_column_that_gives_the_target_away_is_named():
    assert named_giveaways(SHOPS) == []
    alone = ["The column 'tax' may give the target away"]
    assert named_giveaways(SHOPS.assign(tax=np.exp(SHOPS.sales / 10))) == alone
    classes = SHOPS.assign(tax=SHOPS.sales, sales=np.where(SHOPS.sales > 100, "high", "low"))
    assert named_giveaways(classes) == alone
    online = np.random.default_rng(0).normal(0, 30, len(SHOPS))
    assert named_giveaways(SHOPS.assign(online=online, local=SHOPS.sales - online)) == [
        "The columns 'online' and 'local' give the target away"
    ]


def test_it_is_named_even_if_new_groups_lie_beyond_the_range_of_training(data):
    sales = SHOPS.sales + 45 * SHOPS.shop.isin(names_in(data)["validation"])
    assert named_giveaways(SHOPS.assign(sales=sales, tax=0.2 * sales)) == [
        "The column 'tax' may give the target away"
    ]


def test_the_default_features_leave_out_what_is_constant_or_names_the_rows():
    frame = SHOPS.assign(row=SHOPS.index, note=[f"no {n}" for n in SHOPS.index], country="FR")
    with parsed(table(frame)) as (spec, _):
        assert (spec.task.features, spec.task.predicts) == (["day", "price", "colour"], "number")


@pytest.mark.parametrize(
    ("changes", "field", "cause"),
    [
        ({"task": {"target": "Sales"}}, "task.target", "'sales'"),
        ({"task": {"target": "day"}}, "task.target", "'day' is of type date"),
        ({"task": {"target": "country"}}, "task.target", "fewer than two different values"),
        ({"task": {"target": "colour", "predicts": "number"}}, "task.predicts", "type text"),
        ({"task": {"predicts": "class"}}, "task.target", "there should be 2 to 100"),
        ({"task": {"group": "sales"}}, "task", "should be different columns"),
        ({"task": {"group": "colour"}}, "task.group", "3 of the 3 groups"),
        ({"task": {"shots": 12}}, "task.group", "it takes 10 such groups; lower task.shots"),
        ({"task": {"order": "colour"}}, "task.order", "not number or date"),
        ({"task": {"order": "day", "judged_on": "support"}}, "task.order", "has no meaning"),
        ({"task": {"features": ["price", "sales"]}}, "task.features", "neither the target"),
        ({"task": {"features": ["cost"]}}, "task.features", "'cost'"),
        ({"task": {"dataset": SHOPS[["shop", "sales"]]}}, "task.features", "no other column"),
        ({"task": {"dataset": "digits"}}, "task.dataset", "holds images"),
        ({"model": {"norm": "batch"}}, "model.norm", "a single row"),
        ({"model": {"head": "zero"}}, "model.head", "should be random"),
        ({"method": {"batch_size": 2}}, "method.batch_size", "all support rows"),
    ],
)
def test_a_refusal_names_its_cause(changes, field, cause):
    with pytest.raises(SpecError) as refusal, parsed(table(SHOPS.assign(country="FR"), **changes)):
        pass
    (problem,) = refusal.value.problems
    assert problem.field == field
    assert cause in problem.message
