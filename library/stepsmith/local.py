"""`stepsmith.train`: the same run as a job, in this process."""

from collections.abc import Mapping
from os import PathLike
from typing import Any

from stepsmith.core.progress import OnProgress
from stepsmith.data.ingest.layout import Folders
from stepsmith.data.tables.options import TableOptions
from stepsmith.errors import DivergedError
from stepsmith.formats.result import Result
from stepsmith.formats.series import Curves
from stepsmith.formats.weights import Weights
from stepsmith.jobs.local import Recorder, StepCallback, with_family, with_model, without_frames
from stepsmith.jobs.parsing import parse_spec
from stepsmith.learned import Learned
from stepsmith.resources.families import Family
from stepsmith.resources.local import LocalResources
from stepsmith.spec.job import JobSpec
from stepsmith.spec.reading import SpecSource, read_spec


class Trained(Learned):
    """φ, with the curves and the result of the run that made it.

    Attributes:
        metrics: For each series, such as `loss`, its `steps` and `values`.
        result: The comparison with the baselines. Its `summary` is the verdict in a sentence.
    """

    def __init__(self, weights: Weights, spec: JobSpec, metrics: Curves, result: Result) -> None:
        super().__init__(weights)
        self._spec, self.metrics, self.result = spec, metrics, result

    @property
    def spec(self) -> JobSpec:
        """The job that made φ. Unlike a file's, it still has its local paths."""
        return self._spec


def train(
    spec: SpecSource,
    *,
    family: Family | None = None,
    out: str | PathLike[str] | None = None,
    on_step: StepCallback | None = None,
    on_evaluation: OnProgress | None = None,
    on_features: OnProgress | None = None,
    folders: Folders | None = None,
    table_options: Mapping[str, Any] | None = None,
) -> Trained:
    """Meta-train φ, and compare it with the baselines.

    Args:
        spec: A job spec, as a mapping or as the path of a JSON or YAML file. It can name a table's
            file, a folder or an archive as its dataset, and a weights file as its `init_from`. Its
            `task.dataset` can be a data frame or a mapping of columns. Its `model` can be a Keras
            model, or name a `.keras` file as its `id`.
        family: Your own workloads for an `optimizer` task: a function from a NumPy generator to a
            `Workload`.
        out: A file that is kept up to date with the best φ, so that it outlives an interrupt.
        on_step: Called after each outer step, with the step's number and its points by name.
        on_evaluation: Called as the evaluation goes on, with the share done and the seconds left.
        on_features: Called in the same way while a backbone's features are computed.
        folders: Whether `day0/cat` and `day1/cat` in a dataset are one class (`"merge"`) or two
            (`"separate"`). It is needed only for a dataset that has such folders.
        table_options: How to read a table, if an error asks for that: `decimal`, `dates`, `text`,
            `delimiter`, `skip_rows` or `encoding`.

    Raises:
        SpecError: The spec is wrong. Its `problems` name each field.
        DivergedError: Training blew up. Its `learned` is the last good φ.
    """
    recorder = Recorder(out, on_step, on_evaluation, on_features)
    spec, frames = without_frames(spec)
    given, models = with_model(read_spec(spec))
    options = TableOptions.of(table_options)
    with LocalResources(
        family=family, folders=folders, table_options=options, frames=frames, models=models
    ) as resources:
        parsed = parse_spec(with_family(given, family), resources)
        try:
            result = recorder.run(parsed, resources)
        except DivergedError as error:
            error.learned = Learned(recorder.weights)
            raise
    return Trained(recorder.weights, parsed, dict(recorder.curves), result)
