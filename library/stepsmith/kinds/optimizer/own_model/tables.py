"""Split a table's rows, and encode them for the user's model.

The job's seed has no say in the split. So no later job on the table, and no `evaluate`, tests φ on
rows that an earlier one trained or selected it on.
"""

import hashlib
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stepsmith.core.parts import HELD_OUT_SHARE, PARTS, Part
from stepsmith.core.randomness import generator
from stepsmith.data.models.feeding import raw_inputs
from stepsmith.data.tables.encoding import Encoding, is_filled
from stepsmith.data.tables.facts import Column
from stepsmith.data.tables.groups import FEWEST_GROUPS, Groups, cuts_between, in_parts
from stepsmith.data.tables.table import Table
from stepsmith.errors import InputError
from stepsmith.formats.wording import some_of
from stepsmith.kinds.optimizer.own_model.data import Data, Share, renumbered, share_of
from stepsmith.kinds.optimizer.own_model.fit import FEWEST_ROWS_OF_A_GROUP, Fit
from stepsmith.kinds.optimizer.spec import OwnModelWorkloads
from stepsmith.training.provenance import Provenance
from stepsmith.training.study import StudyInputs


def table_data(task: OwnModelWorkloads, fit: Fit, job: StudyInputs) -> Data:
    assert task.target is not None
    needed = [task.target, *filter(None, [task.group])]
    names = dict.fromkeys([*needed, *(each.name for each in fit.features)])
    table, caveats = job.resources.table(task.dataset, [*names]), []
    is_usable = np.all([is_filled(table.columns[name]) for name in needed], axis=0)
    if lost := table.rows - int(is_usable.sum()):
        empty = " or ".join(map(repr, needed))
        caveats.append(f"{lost:,} of the {table.rows:,} rows were left out, as {empty} is empty.")
    lots = generator(0, "rows").random(table.rows)
    rows = np.flatnonzero(is_usable)[np.argsort(lots[is_usable])]
    if task.group:
        shares, groups = _by_group(task, job, Groups.of(table.columns[task.group]), rows, caveats)
    else:
        parts = in_parts(lots[rows], (HELD_OUT_SHARE, 2 * HELD_OUT_SHARE))
        shares, groups = [share_of(task, {part: rows[parts[part]] for part in PARTS})], None

    used, shares = renumbered(shares)
    training = np.concatenate(
        [shares[n].rows["train"] for n in (groups or {"train": [0]})["train"]]
    )
    column = job.resources.table_facts(task.dataset).column(task.target)
    assert column is not None
    encoding = _encoding(task, fit, column, table.taken(used[training]))
    inputs, target = encoding.inputs(kept := table.taken(used)), table.columns[task.target]
    # A class keeps its place among the model's outputs even if no training row has it.
    targets = Groups.of(target).codes[used] if fit.classes else encoding.targets(kept)
    digest = hashlib.sha256(used.tobytes() + inputs.tobytes() + targets.tobytes()).hexdigest()
    seen = job.earlier.metadata.seen if job.earlier else []
    return Data(
        [inputs[:, place] for place in encoding.places_for(fit.facts.input_shapes)],
        targets,
        shares,
        groups,
        Provenance(digest, seen=seen, unseen_classes=False, caveats=caveats),
    )


def _by_group(
    task: OwnModelWorkloads,
    job: StudyInputs,
    groups: Groups,
    rows: NDArray[Any],
    caveats: list[str],
) -> tuple[list[Share], dict[Part, list[int]]]:
    """A group lies in one part, so its held-out rows serve that part alone."""
    rows = rows[np.argsort(groups.codes[rows], kind="stable")]
    sizes = np.bincount(groups.codes[rows], minlength=len(groups.names))
    starts, lots, fewest = np.cumsum(sizes) - sizes, groups.lots(), FEWEST_ROWS_OF_A_GROUP
    large, small = np.flatnonzero(sizes >= fewest), np.flatnonzero(sizes < fewest)
    if len(large) < FEWEST_GROUPS:
        raise InputError(
            f"only {len(large)} groups have {fewest} rows with a target, and it takes "
            f"{FEWEST_GROUPS}; leave out task.group to train on all rows together"
        )
    if len(small):
        named = some_of([groups.names[n] for n in small])
        caveats.append(f"Groups of fewer than {fewest} rows were left out: {named}.")

    large, evaluation = large[np.argsort(lots[large])], job.spec.evaluation
    parts = in_parts(lots[large], cuts_between(lots[large]))
    validated = max(job.spec.outer.validation_tasks, evaluation.tuning_tasks)
    wanted = task.workloads, validated, max(evaluation.tasks, evaluation.long_tasks)
    shares: list[Share] = []
    places: dict[Part, list[int]] = {}
    for part, count in zip(PARTS, wanted, strict=True):
        for n in large[parts[part]][:count]:
            held_out, train = np.split(rows[starts[n] :][: sizes[n]], [sizes[n] // fewest])
            own: dict[Part, Any] = {"train": train, "validation": held_out, "test": held_out}
            places.setdefault(part, []).append(len(shares))
            shares.append(share_of(task, own, groups.names[n][:40]))
    return shares, places


def _encoding(task: OwnModelWorkloads, fit: Fit, target: Column, training: Table) -> Encoding:
    names = [each.name for each in fit.features]
    raw = raw_inputs(fit.model, names) if task.scale_inputs else names
    is_scaled = task.scale_target and not fit.classes
    return Encoding.fitted(
        training, fit.features, target, None, plain=True, raw=raw, scale_target=is_scaled
    )
