"""What loads what. The import linter misses imports that a package's `__init__` makes."""

import subprocess
import sys

import pytest

from tests.support.model_configs import SMALL, model_file, small_weights

FRAMEWORKS = {"tensorflow", "keras", "torch"}
SERVICE = {"stepsmith_shared", "stepsmith_api", "stepsmith_worker", "stepsmith_cli"}
CHECKING_A_MODEL = (
    "from stepsmith.data.models.stored import StoredModel; "
    f"StoredModel.from_bytes({model_file(SMALL, small_weights())!r}).outline()"
)


@pytest.mark.parametrize(
    ("statement", "unwanted"),
    [
        ("import stepsmith", FRAMEWORKS | SERVICE | {"numpy"}),
        ("from stepsmith import Client, load, rules", FRAMEWORKS | SERVICE | {"scipy"}),
        ("import stepsmith.client.tensorboard_file", FRAMEWORKS | SERVICE),
        ("import stepsmith_api.server", FRAMEWORKS | {"stepsmith_worker", "scipy", "pillow_heif"}),
        pytest.param(CHECKING_A_MODEL, FRAMEWORKS, id="checking a model"),
        ("import stepsmith_worker.app", FRAMEWORKS | {"stepsmith_api"}),
        ("import stepsmith_cli.main", FRAMEWORKS | {"sqlalchemy", "numpy"}),
    ],
)
def test_an_import_loads_only_what_it_needs(statement, unwanted):
    script = f"{statement}; import sys; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-P", "-c", script], text=True).split()
    assert "stepsmith" in loaded
    assert not unwanted & set(loaded)


def test_stepsmiths_own_processes_load_tensorflow_without_keras_and_can_use_it_later():
    script = """
import sys
from stepsmith.core.loading import load_tensorflow
load_tensorflow()
print("tensorflow" in sys.modules, "keras" in sys.modules)
from tensorflow.keras.optimizers import Adam
load_tensorflow()
print(sys.modules["keras.src.optimizers"].Adam is Adam)
"""
    assert subprocess.check_output([sys.executable, "-c", script]).split() == [
        b"True",
        b"False",
        b"True",
    ]
