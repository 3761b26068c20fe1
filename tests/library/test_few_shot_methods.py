"""The class-mean head, the comparison methods, and going on from an earlier φ."""

from functools import cache

import numpy as np
import pytest
from sklearn.metrics.pairwise import cosine_similarity
from sklearn.preprocessing import normalize

import stepsmith
from stepsmith.core.phi import start_of, without
from stepsmith.core.runtime import tf
from stepsmith.errors import SpecError
from stepsmith.jobs.parsing import parse_spec
from tests.support.images import class_files, names, written
from tests.support.runs import family_for, trainer_for
from tests.support.specs import few_shot

MEANS = {"head": "class_means"}


def test_the_class_mean_head_is_a_softmax_over_distances_with_uneven_shots():
    spec = parse_spec(few_shot(model=MEANS, method={"adapt": "head"}))
    family = family_for(spec)
    phi, task = trainer_for(spec).initial_state().phi, family.sample("test", 0)
    labels = np.array([0, 0, 0, 1, 2, 2], np.int32)
    task = task._replace(support=task.support._replace(labels=labels))
    params, (support, queries, fixed) = task.start(phi)
    means = np.stack([support.numpy()[labels == label].mean(0) for label in range(3)])
    distances = np.sum((queries.numpy()[:, None] - means) ** 2, -1) * 32 / 64
    np.testing.assert_allclose(
        tf.nn.softmax(task.network.logits(params, queries, fixed)),
        tf.nn.softmax(-distances),
        atol=1e-5,
    )


def test_the_cosine_head_takes_angles_to_mean_directions_at_its_origin_with_uneven_shots():
    spec = parse_spec(few_shot(model={"head": "cosine"}, method={"adapt": "head"}))
    origin = np.linspace(0, 1, 64, dtype=np.float32)
    phi = trainer_for(spec).initial_state().phi | {"start/head/origin": tf.constant(origin)}
    task, labels = family_for(spec).sample("test", 0), np.array([0, 0, 0, 1, 2, 2], np.int32)
    task = task._replace(support=task.support._replace(labels=labels))
    params, (support, queries, fixed) = task.start(phi)
    directions = normalize(support.numpy() - origin)
    means = np.stack([directions[labels == label].mean(0) for label in range(3)])
    cosines = cosine_similarity(queries.numpy() - origin, means)
    np.testing.assert_allclose(task.network.logits(params, queries, fixed), 10 * cosines, atol=1e-4)


@pytest.mark.parametrize("norm", ["layer", "batch", "conditional_layer", "none"])
def test_freezing_layers_leaves_the_start_as_it_is(norm):
    def first_loss(adapt):
        model = MEANS | {"kind": "conv4", "filters": 8, "norm": norm}
        spec = parse_spec(few_shot(model=model, method={"adapt": adapt}))
        family = family_for(spec)
        task, phi = family.sample("test", 0), trainer_for(spec).initial_state().phi
        params, arrays = task.start(phi)
        return len(params), float(task.prepared(arrays).score(params)["loss"])

    counts, losses = zip(*map(first_loss, ["head", "last_block", "all"]), strict=True)
    assert 2 == counts[0] < counts[1] < counts[2]
    assert losses == pytest.approx([losses[0]] * 3, rel=1e-4)


def test_prototypes_is_its_own_start_with_no_inner_steps():
    spec = few_shot(model=MEANS, evaluation={"baselines": ["no_inner_steps"]})
    trained = stepsmith.train(spec | {"method": {"kind": "prototypes"}})
    learned = without("constant/calibration/", trained.phi)
    assert start_of(learned).keys() == {name.removeprefix("start/") for name in learned}
    assert trained.result.baselines[0].mean == trained.result.learned.mean > 0.7
    support, queries = next(trained.test_episodes())
    assert len(trained.adapt(*support).predict(queries.images)) == 12


def test_maml_fits_a_sinusoid_better_with_each_step():
    spec = {
        "task": {"kind": "sinusoid"},
        "outer": {"steps": 400, "validate_every": 400, "validation_tasks": 5},
        "method": {"inner_steps": 3},
        "evaluation": {"tasks": 100, "baselines": ["no_inner_steps"]},
    }
    result = stepsmith.train(spec).result
    curve = [result.baselines[0].mean, *result.learned.curves["query_loss"]]
    assert (result.metric, result.baselines[0].verdict) == ("mean_squared_error", "better")
    assert all(np.diff(curve) < 0)
    assert curve[-1] == pytest.approx(result.learned.mean)


def test_the_default_sinusoid_job_is_stable_from_a_start_with_large_activations():
    spec = parse_spec({"seed": 4, "task": {"kind": "sinusoid"}, "outer": {"steps": 3000}})
    trainer = trainer_for(spec)
    state = trainer.initial_state()
    for _ in range(100):
        state, points, _ = trainer.step(state)
        assert points["loss"] < 100  # predicting zero never costs more than 25


def test_a_meta_batch_averages_the_tasks_that_single_steps_would_draw():
    outer = {"optimizer": "sgd", "learning_rate": 1e-12}
    single, batched = (parse_spec(few_shot(outer=outer | {"meta_batch": size})) for size in (1, 3))

    def losses(spec, steps):
        trainer = trainer_for(spec)
        state, seen = trainer.initial_state(), []
        for _ in range(steps):
            state, points, _ = trainer.step(state)
            seen.append(points["loss"])
        return seen

    assert losses(batched, 2) == pytest.approx(np.reshape(losses(single, 6), (2, 3)).mean(1))


@cache
def earlier(folder):
    """Of its 15 classes, 5 train."""
    written(folder / "first", class_files(names(15), 6))
    task = {"dataset": str(folder / "first")}
    method = {"kind": "meta_sgd", "adapt": "head"}
    return stepsmith.train(few_shot(task=task, model=MEANS, method=method), out=folder / "phi")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("earlier")


def test_evaluating_again_gives_the_same_result_and_takes_other_ways_and_shots(folder):
    trained, sizes = earlier(folder), {"tasks": 6, "baselines": []}
    loaded = stepsmith.load(folder / "phi")
    task = trained.spec.task.model_dump(include={"dataset", "ways", "queries"})
    assert loaded.evaluate(**task, evaluation=sizes).learned == trained.result.learned
    assert trained.result.protocol.unseen_classes
    other = loaded.evaluate("digits", ways=10, shots=5, inner_steps=4, evaluation=sizes)
    assert len(other.learned.curves["loss"]) == 4
    assert other.learned.mean > 0.3  # chance is a tenth


@pytest.mark.parametrize(("first", "prefix", "tested"), [(6, "class", 15), (0, "renamed", 5)])
def test_classes_that_an_earlier_phi_trained_on_are_not_called_unseen(
    folder, tmp_path, first, prefix, tested
):
    seen = class_files(names(15), 6, "test/", first)
    files = {name.replace("class", prefix): data for name, data in seen.items()}
    files |= class_files(names(10, "new"), 6, "train/")
    sizes = {"tasks": 2, "baselines": []}
    result = earlier(folder).evaluate(written(tmp_path, files), evaluation=sizes)
    # Under other names, the images that φ saw are known all the same, and their classes leave.
    assert result.protocol.test_examples <= 6 * tested
    assert result.protocol.unseen_classes == (prefix == "renamed")


def test_init_from_goes_on_from_the_earlier_phi_on_new_tasks(folder):
    before = earlier(folder)
    spec = before.spec.model_dump() | {"init_from": str(folder / "phi")}
    spec["outer"] |= {"steps": 2, "learning_rate": 1e-9}
    after = stepsmith.train(spec, out=folder / "next")
    for name, value in before.phi.items():
        np.testing.assert_allclose(after.phi[name], value, atol=1e-6)
    # The same φ and seed once more: only other tasks can change the loss.
    third = stepsmith.train(spec | {"init_from": str(folder / "next")})
    assert third.metrics["loss"]["values"] != pytest.approx(
        after.metrics["loss"]["values"], rel=0.01
    )


def test_init_from_with_another_method_keeps_the_start_and_cannot_lose_it(folder):
    spec = {
        "init_from": str(folder / "phi"),
        "task": earlier(folder).spec.task.model_dump(),
        "method": {"kind": "maml", "adapt": "all"},
        "outer": {"steps": 1, "optimizer": "adam", "learning_rate": 1, "validation_tasks": 10},
        "evaluation": {"tasks": 2, "baselines": []},
    }
    after = stepsmith.train(spec)
    assert after.metadata.step == 0
    assert start_of(after.phi).keys() == start_of(earlier(folder).phi).keys()
    learned = without("constant/calibration/", after.phi)  # Each job calibrates its own rule.
    assert all(np.array_equal(value, earlier(folder).phi[name]) for name, value in learned.items())


@pytest.mark.parametrize(
    ("change", "field"),
    [
        ({"model": {"hidden_sizes": [5]}}, "model"),
        ({"method": {"kind": "maml"}, "outer": {"steps": 0}}, "method"),
        ({"task": {"kind": "few_shot", "dataset": "digits", "image_size": 8}}, "task.image_size"),
        ({"init_from": "missing"}, "init_from"),
        ({"init_from": __file__}, "init_from"),
    ],
)
def test_a_spec_that_does_not_fit_its_init_from_is_refused(folder, change, field):
    earlier(folder)
    spec = {"init_from": str(folder / "phi"), "task": {"kind": "few_shot", "dataset": "digits"}}
    with pytest.raises(SpecError) as caught:
        stepsmith.train(spec | change)
    assert [problem.field for problem in caught.value.problems] == [field]
