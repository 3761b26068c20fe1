"""A task kind and a rule, each added from outside by one line in its table."""

from typing import Literal

import numpy as np
import pytest

import stepsmith
from stepsmith.adaptation.networks import network_for
from stepsmith.adaptation.recipe import AdaptationRecipe
from stepsmith.adaptation.study import AdaptationStudy
from stepsmith.adaptation.task import AdaptationTask, Examples, random_start, rule_shapes
from stepsmith.core.randomness import generator
from stepsmith.core.rule import Rule
from stepsmith.errors import InputError, SpecError
from stepsmith.formats.series import Metric
from stepsmith.jobs.form import form_fields
from stepsmith.jobs.parsing import parse_spec
from stepsmith.kinds import KINDS, recipe_for
from stepsmith.resources.base import Resources
from stepsmith.rules import RULES, parse_method
from stepsmith.spec.base import TaskSpec
from stepsmith.spec.methods import MethodSpec


class LinesSpec(TaskSpec):
    kind: Literal["lines"]
    shots: int = 5


class Lines:
    """y = 2x + b, with a b for each task."""

    objective_is_log = False

    def __init__(self, spec):
        self._spec, self._network = spec, network_for(spec.network, (1,), 1)
        self.shapes = rule_shapes(self._network)

    def random_start(self, rng):
        return random_start(self._network, rng)

    def untaught(self):
        return self

    def sample(self, part, index):
        rng = generator(self._spec.seed, part, index)
        x = rng.uniform(-1, 1, (2, self._spec.task.shots, 1)).astype(np.float32)
        support, queries = map(Examples, x, 2 * x[..., 0] + np.float32(rng.normal()))
        return AdaptationTask(self._network, support, None, queries, fixed={})


class LinesRecipe(AdaptationRecipe):
    task_model = LinesSpec

    def metric(self, task):
        return Metric("mean_squared_error", "loss", higher_is_better=False)

    def fill_in(self, draft, resources, earlier):
        super().fill_in(draft, resources, earlier)
        draft.fill("model", kind="mlp", hidden_sizes=[8], norm="none", head="zero")
        draft.fill("method", kind="maml", inner_steps=2)
        draft.fill("outer", steps=150, learning_rate=0.05, validation_tasks=8)
        draft.fill("evaluation", tasks=30, baselines=["no_inner_steps", "untrained"])

    def needed_bytes(self, spec, resources):
        return 0

    def study(self, inputs):
        return AdaptationStudy(inputs, Lines)


class SquashedSpec(MethodSpec):
    kind: Literal["squashed"]
    first_rate: float = 0.01


class Squashed(Rule):
    """θ ← θ − rate·tanh(g), with a learned rate."""

    def __init__(self, method):
        self._method = method

    def initial_phi(self, rng, shapes):
        return {"log_rate": np.log([self._method.first_rate])}

    def state_shapes(self, shapes):
        return {}

    def update(self, xp, phi, state, params, signal):
        rate = xp.exp(phi["log_rate"][0]) * signal.scale
        return [x - rate * xp.tanh(g) for x, g in zip(params, signal.gradients, strict=True)], {}


@pytest.fixture
def toys(monkeypatch):
    monkeypatch.setitem(KINDS, "lines", LinesRecipe())
    monkeypatch.setitem(RULES, SquashedSpec, Squashed)


def test_a_new_kind_trains_a_new_rule_and_its_weights_open_again(toys, tmp_path):
    spec = {"task": {"kind": "lines"}, "method": {"kind": "squashed"}}
    trained = stepsmith.train(spec, out=tmp_path / "phi")
    assert [each.verdict for each in trained.result.baselines] == ["better", "better"]
    assert np.exp(trained.phi["log_rate"]) > 0.03
    again = stepsmith.load(tmp_path / "phi").evaluate(evaluation={"baselines": []})
    assert again.learned.mean == trained.result.learned.mean


def test_they_meet_the_kinds_and_rules_that_there_are_and_get_a_form(toys):
    for kind in ("sinusoid", "optimizer"):
        spec = parse_spec({"task": {"kind": kind}, "method": {"kind": "squashed"}})
        assert spec.model_dump()["method"]["first_rate"] == 0.01
    fields = {x.path: x for x in form_fields([{"task": {"kind": "lines"}}], Resources())}
    assert fields["task.shots"].value == 5
    assert {"squashed", "meta_lstm"} <= set(fields["method.kind"].choices)
    assert "tensor_lstm" not in fields["method.kind"].choices


def test_an_unknown_kind_or_rule_raises():
    with pytest.raises(SpecError, match=r"^task\.kind: should be one of [^;]*$"):
        parse_spec({"task": {"kind": "lines"}})
    with pytest.raises(InputError, match="'lines' is no task kind"):
        recipe_for("lines")
    with pytest.raises(InputError, match="'squashed' is no method"):
        parse_method({"kind": "squashed"})
