"""So that `stepsmith.train` runs a spec as a worker would."""

from stepsmith.jobs.own_process import own_process
from stepsmith.jobs.parsing import parse_spec
from stepsmith.resources.local import LocalResources
from stepsmith.spec import SpecSource


def use_worker_settings(spec: SpecSource) -> None:
    with LocalResources() as resources:
        own_process(parse_spec(spec, resources), resources)
