"""A small table of shops, and table jobs that train in moments."""

import zipfile
from contextlib import contextmanager

import numpy as np
import pandas as pd

from stepsmith.data.tables.reading import read_table
from stepsmith.jobs.local import with_model, without_frames
from stepsmith.jobs.parsing import parse_spec
from stepsmith.jobs.running import run_of
from stepsmith.kinds.table.data import table_data
from stepsmith.resources.local import LocalResources
from tests.support.specs import merged


def shops(count=20, rows=12, seed=0):
    """Each shop has a level of its own. More shops leave the first ones as they were."""

    def shop(number):
        rng = np.random.default_rng([seed, number])
        price, colour = rng.normal(5, 1, rows), rng.choice(["red", "green", "blue"], rows)
        sales = 100 + 10 * (rng.normal() - (price - 5) + (colour == "red") + rng.normal(size=rows))
        days = pd.Timestamp("2024-01-01") + pd.to_timedelta(3 * rng.permutation(rows), "D")
        columns = {"day": days, "price": price, "colour": colour, "sales": sales.round(2)}
        return pd.DataFrame({"shop": f"shop {number:02}", **columns})

    return pd.concat(map(shop, range(count)), ignore_index=True)


def table(dataset, **changes):
    task = {"kind": "table", "dataset": dataset, "target": "sales", "group": "shop"}
    spec = {
        "task": task | {"shots": 3, "queries": 4},
        "method": {"inner_steps": 2},
        "outer": {"steps": 1, "meta_batch": 2, "validation_tasks": 4},
        "evaluation": {"tasks": 8, "tuning_tasks": 4, "baselines": []},
    }
    return merged(spec, {"model": {"kind": "mlp", "hidden_sizes": [4]}} | changes)


@contextmanager
def parsed(spec):
    """With its resources, as `stepsmith.train` has them."""
    spec, frames = without_frames(spec)
    spec, models = with_model(spec)
    with LocalResources(frames=frames, models=models) as resources:
        yield parse_spec(spec, resources), resources


def run_for(spec):
    with parsed(spec) as (spec, resources):
        return run_of(spec, resources=resources)


def data_for(frame, earlier=None, **task):
    with parsed(table(frame, task=task)) as (spec, resources):
        return table_data(spec.task, resources, None, earlier)


def rows_behind(batch, frame, encoding):
    """For each task, its support rows and its queries in the frame. Prices tell them apart."""
    (price,) = (each for each in encoding.features if each.column.name == "price")
    known = price.encoded(np, frame.price.to_numpy()[:, None])[:, 0]
    place = encoding.places["price"].start

    def found(examples, task):
        prices = examples.images[task, examples.weights[task] > 0, place]
        return frame.iloc[np.abs(prices[:, None] - known).argmin(1)]

    return [
        (found(batch.support, task), found(batch.queries, task))
        for task in range(len(batch.support.images))
    ]


def by_hand(encoding, frame):
    rows = read_table(frame)
    return encoding.inputs(rows), encoding.targets(rows)


def scored_by_the_predictor(learned, spec):
    """On the job's test tasks: the squared error; or the accuracy, and the cross-entropy."""
    study, scores = run_for(spec).study, []
    encoding = study.provenance.table.encoding
    batch = study.family.batch("test", 0, study.family.tasks_in_an_item)
    for few, new in rows_behind(batch, spec["task"]["dataset"], encoding)[:8]:
        predictor, true = learned.adapt(few), new.sales.to_numpy()
        if predictor.classes:
            chances = predictor.predict_proba(new)[true[:, None] == np.array(predictor.classes)]
            scores.append([np.mean(predictor.predict(new) == true), -np.log(chances).mean()])
        else:
            unit = encoding.target.scaling.deviation[0] if encoding.target.scaling else 1
            scores.append([np.mean(((predictor.predict(new) - true) / unit) ** 2)])
    return np.mean(scores, 0)


def assert_export_agrees(predictor, rows, folder, group=None):
    import keras

    predictor.export(path := folder / "model.keras", group)
    with zipfile.ZipFile(path) as archive:
        assert b"stepsmith" not in archive.read("config.json")
    model = keras.saving.load_model(path)

    def as_input(cells):
        if (cells := np.asarray(cells)).dtype.kind == "M":
            cells = (cells - np.datetime64("1970-01-01")) / np.timedelta64(1, "D")
        return keras.ops.convert_to_tensor(cells[:, None] if cells.ndim == 1 else cells)

    expected = (predictor.predict_proba if predictor.classes else predictor.predict)(rows)
    found = model({name: as_input(rows[name]) for name in model.input})
    np.testing.assert_allclose(np.reshape(found, expected.shape), expected, rtol=1e-3, atol=1e-5)
