"""The φ that ships."""

import numpy as np

import stepsmith
from stepsmith.jobs.example_specs import example_file
from stepsmith.jobs.parsing import parse_spec


def test_the_pretrained_phi_was_made_by_its_committed_spec():
    learned = stepsmith.pretrained()
    made, committed = (
        each.model_dump(exclude={"method": {"kind"}})
        for each in (learned.spec, parse_spec(example_file("pretrained")))
    )
    assert made == committed
    assert learned.metadata.step == learned.spec.outer.steps
    assert np.abs(learned.phi["output/kernel"]).max() > 0.1
