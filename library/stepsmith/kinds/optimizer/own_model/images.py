"""A dataset's images and classes, for the user's model."""

from dataclasses import replace

import numpy as np

from stepsmith.core.parts import PARTS
from stepsmith.core.randomness import generator
from stepsmith.data.images.catalog import BUILT_IN, STANDARD
from stepsmith.kinds.optimizer.own_model.data import Data, renumbered, share_of
from stepsmith.kinds.optimizer.own_model.fit import Fit
from stepsmith.kinds.optimizer.spec import OwnModelWorkloads
from stepsmith.kinds.optimizer.workloads.images import for_classifying, labelled, screened_for
from stepsmith.training.provenance import Provenance
from stepsmith.training.study import StudyInputs


def image_data(task: OwnModelWorkloads, fit: Fit, job: StudyInputs) -> Data:
    assert fit.preprocessing is not None
    dataset = job.resources.dataset(task.dataset, STANDARD, fit.preprocessing)
    # The model has an output for every class, also for those that a few-shot job would hold out.
    sources = PARTS if dataset.unseen_classes else ("train",)
    classes = [each for part in sources for each in dataset.parts[part]]
    dataset = for_classifying(replace(dataset, parts=dataset.parts | {"train": classes}), None)
    (dataset,) = screened_for(job, {task.dataset: dataset}, is_scored_on_test_images=True)

    names = list(dict.fromkeys(each.name for each in classes))
    if task.dataset not in BUILT_IN:
        names.sort(key=int if all(map(str.isdecimal, names)) else str)
    parts = labelled(dataset, names)
    pixels, labels = map(np.concatenate, zip(*parts.values(), strict=True))
    ends = np.cumsum([pairs.size for pairs in parts.values()])
    shuffled = map(generator(0, "rows").permutation, np.split(np.arange(ends[-1]), ends[:-1]))
    used, shares = renumbered([share_of(task, dict(zip(parts, shuffled, strict=True)))])
    white = 1.0 if task.scale_inputs else fit.preprocessing.array_max
    inputs = pixels[used] * np.float32(white / 255)
    return Data([inputs], labels[used], shares, None, Provenance.of_images([dataset]))
