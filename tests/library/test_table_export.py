"""An exported model encodes awkward columns as stepsmith does."""

import numpy as np
import pandas as pd

from stepsmith.kinds.table.keras_export import as_keras_model
from tests.support.models import keras
from tests.support.tables import by_hand, run_for, shops, table


def test_odd_names_times_of_day_and_large_numbers_survive_the_export(tmp_path):
    frame, rng = shops()[["shop", "sales"]], np.random.default_rng(0)
    frame["when"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(
        rng.integers(9999, size=240), "min"
    )
    frame["km/h (°)"] = rng.choice(["Zürich", "two\nlines", "", "[UNK]"], 240)
    frame["code"] = 10**9 + rng.integers(4, size=240)
    study = run_for(table(frame)).study
    encoding, network = study.provenance.table.encoding, study.family.network
    tensors = network.random_start(rng)
    as_keras_model(network, tensors, encoding).save(tmp_path / "model.keras")

    days = (frame.when - pd.Timestamp("1970-01-01")) / pd.Timedelta(days=1)
    cells = frame.drop(columns=["shop", "sales"]).assign(when=days)
    inputs = {name: keras.ops.convert_to_tensor(x.to_numpy()[:, None]) for name, x in cells.items()}
    found = keras.saving.load_model(tmp_path / "model.keras")(inputs)
    outputs = network.logits([*map(tensors.get, network.adapted)], by_hand(encoding, frame)[0])
    np.testing.assert_allclose(found[:, 0], encoding.target.decoded(outputs.numpy()), rtol=1e-5)
