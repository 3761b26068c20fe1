"""All that a job reads of its table: the split, the encoding, and the encoded rows."""

from typing import NamedTuple

import numpy as np

from stepsmith.core.parts import Part
from stepsmith.data.models.feeding import raw_inputs
from stepsmith.data.models.stored import StoredModel
from stepsmith.data.tables.encoding import Encoding
from stepsmith.formats.weights import TableHeader
from stepsmith.kinds.table.rows import MOST_ROWS, Rows, chosen_rows, encoded_rows
from stepsmith.kinds.table.spec import TableTaskSpec
from stepsmith.kinds.table.survey import Survey
from stepsmith.resources.base import Resources


class TableData(NamedTuple):
    header: TableHeader
    parts: dict[Part, Rows]
    caveats: list[str]


def table_data(
    task: TableTaskSpec, resources: Resources, own: StoredModel | None, earlier: TableHeader | None
) -> TableData:
    """A job that goes on from a φ keeps that one's split and encoding."""
    survey = Survey(task, resources)
    split = survey.split(earlier.cuts if earlier else None)
    chosen = chosen_rows(task, survey, split.groups)
    table = resources.table(task.dataset, [*task.features, task.target])
    if not (header := earlier):
        columns = {each.name: each for each in resources.table_facts(task.dataset).columns}
        training, classes = chosen["train"], None
        if task.predicts == "class":
            # An own model has an output for every class, also for one that training lacks.
            classes = survey.classes(None if own else split.groups["train"])
        encoding = Encoding.fitted(
            table.taken(training.rows),
            [columns[name] for name in task.features],
            columns[task.target],
            classes,
            np.repeat(training.groups, training.sizes),
            plain=bool(own),
            raw=raw_inputs(own, task.features) if task.scale_inputs else task.features,
            scale_target=task.scale_target,
        )
        group, architecture = columns[task.group].format, own.config if own else None
        header = TableHeader(
            encoding=encoding, group=group, cuts=split.cuts, architecture=architecture
        )
    parts = {
        part: encoded_rows(header.encoding, table, own_rows, survey.groups.names)
        for part, own_rows in chosen.items()
    }
    caveats = list(survey.caveats())
    if len(survey.rows) > MOST_ROWS:
        rows, groups = (
            sum(map(len, x)) for x in zip(*(c[:2] for c in chosen.values()), strict=True)
        )
        which = "the earliest" if task.order else "a sample of"
        caveats.append(
            f"The table is large, so the job used {which} {rows:,} rows of {groups:,} groups."
        )
    return TableData(header, parts, caveats)
