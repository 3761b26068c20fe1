import pytest

from stepsmith.core.runtime import tf
from stepsmith.jobs import own_process
from stepsmith.jobs.parsing import parse_spec
from stepsmith.resources.base import Resources

DIGITS = {"kind": "few_shot", "dataset": "digits"}
LARGE = {"task": DIGITS | {"image_size": 128}, "model": {"kind": "conv4", "filters": 64}}


@pytest.mark.parametrize(
    ("given", "cores", "is_split"),
    [
        ({"task": {"kind": "sinusoid"}}, 64, False),
        ({"task": {"kind": "sinusoid"}, "model": {"hidden_sizes": [1024, 1024]}}, 2, True),
        ("examples/stores-table.json", 2, False),
        ({"task": DIGITS}, 2, False),
        (LARGE, 2, True),
        (LARGE | {"outer": {"meta_batch": 2}}, 2, False),
        (LARGE | {"outer": {"meta_batch": 16}}, 16, True),
        ({"task": {"kind": "optimizer"}}, 2, True),
    ],
)
def test_only_large_operations_are_split_and_only_over_idle_cores(
    given, cores, is_split, monkeypatch
):
    limits = []
    monkeypatch.setattr(own_process, "usable_cores", lambda: cores)
    monkeypatch.setattr(tf.config.threading, "set_intra_op_parallelism_threads", limits.append)
    own_process.own_process(parse_spec(given), Resources())
    assert limits == ([] if is_split else [1])
