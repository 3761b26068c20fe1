"""From a parsed spec to its run."""

from stepsmith.kinds import recipe_for
from stepsmith.resources.base import Resources
from stepsmith.spec import JobSpec
from stepsmith.training.observer import Observer
from stepsmith.training.run import Run


def run_of(
    spec: JobSpec, observer: Observer | None = None, resources: Resources | None = None
) -> Run:
    return Run(recipe_for(spec.task.kind), spec, observer or Observer(), resources or Resources())
