"""The docs' recipes for the Hugging Face Trainer and for Lightning, run as they stand."""

import copy
import warnings

import pytest

from tests.support.phis import fresh_phi
from tests.test_docs import blocks

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("error:stepsmith")]


@pytest.fixture
def recipe(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(library):
        pytest.importorskip(library, reason="needs PyTorch: make .venv/.torch")
        (block,) = (x for x in blocks("optimizer.md", "python") if f"import {library}" in x)
        exec(block, names := {})
        return names

    return run


def assert_same_weights(first, second):
    assert all(a.equal(b) for a, b in zip(first.parameters(), second.parameters(), strict=True))


def test_the_trainers_recipe_learns_on_phis_own_plan_alone(recipe):
    names = recipe("transformers")
    trainer, (group,) = names["trainer"], names["optimizer"].param_groups
    assert (group["lr"], group["step"], group["total_steps"]) == (1, 20, 20)
    assert trainer.evaluate(names["rows"])["eval_loss"] < 2  # It starts at log 16 = 2.8.


@pytest.mark.parametrize("schedule", ["constant", "linear"])
def test_the_trainer_resumes_exactly_and_its_schedule_is_not_stacked_unsaid(recipe, schedule):
    names = recipe("transformers")
    transformers, start = names["transformers"], names["model"]

    def trained(**resuming):
        model = copy.deepcopy(start)
        optimizer = fresh_phi().torch_optimizer(model.parameters(), total_steps=8)
        args = transformers.TrainingArguments(
            schedule, max_steps=8, save_steps=4, lr_scheduler_type=schedule, use_cpu=True
        )
        parts = {"train_dataset": names["rows"], "optimizers": (optimizer, None)}
        transformers.Trainer(model, args, **parts).train(**resuming)
        assert optimizer.param_groups[0]["initial_lr"] == 1  # not the Trainer's 5e-5
        return model

    with warnings.catch_warnings(record=True, action="always") as said:
        whole = trained()
    notices = [text for each in said if (text := str(each.message)).startswith("stepsmith")]
    assert ["ignores total_steps" in each for each in notices] == [True] * (schedule == "linear")
    assert_same_weights(trained(resume_from_checkpoint=f"{schedule}/checkpoint-4"), whole)


def test_lightnings_recipe_learns_and_resumes_exactly(recipe):
    names = recipe("lightning")
    lightning, batches = names["lightning"], names["batches"]
    (optimizer,) = names["model"].trainer.optimizers
    assert optimizer.total_steps == optimizer.param_groups[0]["step"] == 20

    whole, resumed = names["Regressor"](), names["Regressor"]()
    first_loss = whole.training_step(batches.dataset)
    every_epoch = lightning.pytorch.callbacks.ModelCheckpoint("kept", "{epoch}", save_top_k=-1)
    lightning.Trainer(max_epochs=4, callbacks=every_epoch).fit(whole, batches)
    lightning.Trainer(max_epochs=4).fit(resumed, batches, ckpt_path="kept/epoch=1.ckpt")
    assert_same_weights(resumed, whole)
    assert whole.training_step(batches.dataset) < first_loss
