"""Task families: seeded sources of the problems that φ learns to solve."""

from stepsmith.data.built_in import load_dataset
from stepsmith.spec import JobSpec
from stepsmith.spec.tasks import FewShotTaskSpec
from stepsmith.tasks.base import TaskFamily
from stepsmith.tasks.few_shot import FewShotFamily
from stepsmith.tasks.optimizer import OptimizerFamily


def family_for(spec: JobSpec) -> TaskFamily:
    if isinstance(spec.task, FewShotTaskSpec):
        return FewShotFamily(spec, spec.task, load_dataset(spec.task.dataset))
    return OptimizerFamily(spec, [load_dataset(name) for name in spec.task.datasets])
