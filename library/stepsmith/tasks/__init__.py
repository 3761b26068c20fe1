"""Task families: seeded sources of the problems that φ learns to solve."""

from functools import partial

from stepsmith.data.catalog import STANDARD
from stepsmith.resources import Resources
from stepsmith.spec import JobSpec
from stepsmith.spec.named import earlier_weights, facts_of, preprocessing_for, sources_of
from stepsmith.spec.tasks import FewShotTaskSpec, SinusoidTaskSpec
from stepsmith.spec.workloads import OwnWorkloads
from stepsmith.tasks.adaptation import AdaptationFamily
from stepsmith.tasks.few_shot import FewShotFamily
from stepsmith.tasks.optimizer import OptimizerFamily
from stepsmith.tasks.screening import for_training_beside, screened
from stepsmith.tasks.sinusoid import SinusoidFamily


def family_for(
    spec: JobSpec, resources: Resources | None = None
) -> AdaptationFamily | OptimizerFamily:
    task, resources = spec.task, resources or Resources()
    if isinstance(task, FewShotTaskSpec):
        return _few_shot_family(spec, task, resources)
    if isinstance(task, SinusoidTaskSpec):
        return SinusoidFamily(spec, task)
    if isinstance(task, OwnWorkloads):
        from stepsmith.workloads.own import own_workload

        draw = partial(own_workload, task, resources.family(task.family))
        return OptimizerFamily(task, spec.seed, draw)
    from stepsmith.workloads.built_in import BuiltInDrawer, for_classifying

    datasets = {
        name: for_classifying(resources.dataset(name, STANDARD, facts.preprocessing))
        for name, facts in dict(zip(task.datasets, facts_of(task, resources), strict=True)).items()
    }
    kept = screened(spec, datasets, earlier_weights(spec.init_from, resources))
    drawer = BuiltInDrawer(task, dict(zip(datasets, kept, strict=True)))
    return OptimizerFamily(task, spec.seed, drawer, kept)


def _few_shot_family(spec: JobSpec, task: FewShotTaskSpec, resources: Resources) -> FewShotFamily:
    earlier = earlier_weights(spec.init_from, resources)
    preprocessing = preprocessing_for(task, sources_of(task, resources), earlier)
    judged, *extras = (resources.dataset(x.dataset, x.split, preprocessing) for x in task.choices)
    datasets = {task.dataset: judged} | {
        choice.dataset: for_training_beside(extra, judged)
        for choice, extra in zip(task.extra_datasets, extras, strict=True)
    }
    return FewShotFamily(spec, task, screened(spec, datasets, earlier))
