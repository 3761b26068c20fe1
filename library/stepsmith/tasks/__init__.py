"""Task families: seeded sources of the problems that φ learns to solve."""

from stepsmith.data.built_in import load_dataset
from stepsmith.resources import Resources
from stepsmith.spec import JobSpec
from stepsmith.spec.named import earlier_weights, preprocessing_for, sources_of
from stepsmith.spec.tasks import FewShotTaskSpec, SinusoidTaskSpec
from stepsmith.tasks.base import TaskFamily
from stepsmith.tasks.few_shot import FewShotFamily
from stepsmith.tasks.optimizer import OptimizerFamily
from stepsmith.tasks.sinusoid import SinusoidFamily


def family_for(spec: JobSpec, resources: Resources | None = None) -> TaskFamily:
    if isinstance(spec.task, FewShotTaskSpec):
        return _few_shot_family(spec, spec.task, resources or Resources())
    if isinstance(spec.task, SinusoidTaskSpec):
        return SinusoidFamily(spec, spec.task)
    return OptimizerFamily(spec, [load_dataset(name) for name in spec.task.datasets])


def _few_shot_family(spec: JobSpec, task: FewShotTaskSpec, resources: Resources) -> FewShotFamily:
    earlier = earlier_weights(spec.init_from, resources)
    preprocessing = preprocessing_for(task, sources_of(task, resources), earlier)
    datasets = [resources.dataset(each.dataset, each.split, preprocessing) for each in task.choices]
    return FewShotFamily(spec, task, datasets)
