"""The parts of `tensor_lstm`, and the φ that ships."""

import numpy as np
import pytest

import stepsmith
from stepsmith.core.phi import first_phi
from stepsmith.core.rule import Signal, TensorOptions
from stepsmith.core.runtime import tf, xp
from stepsmith.jobs.example_specs import example_file
from stepsmith.jobs.parsing import parse_spec
from stepsmith.resources.base import PRETRAINED_PATH
from stepsmith.rules import parse_method, rule_for
from stepsmith.rules.tensor_lstm import timing
from stepsmith.rules.tensor_lstm.controller import Memory
from stepsmith.spec.tensor_lstm import Design
from tests.support.drivers import noise
from tests.support.phis import fresh_phi


class Run:
    """The rule itself, eagerly, in double precision."""

    def __init__(self, starts, total_steps=100, output=0.0, **design):
        self.rule = rule_for(parse_method({"kind": "tensor_lstm", "design": design}))
        phi = first_phi(self.rule, 0)
        phi["output/kernel"] = output * noise(phi["output/kernel"].shape)
        self._phi = {name: tf.constant(value, tf.float64) for name, value in phi.items()}
        self.params = [tf.constant(start, tf.float64) for start in starts]
        self.state = self.rule.initial_state(xp, self.params)
        self._total, self.steps = tf.constant(total_steps, tf.float64), 0

    def step(self, gradients, **signal):
        """Returns each tensor's move."""
        self.steps += 1
        gradients = [tf.constant(g, tf.float64) for g in gradients]
        signal = Signal(gradients, tf.constant(self.steps, tf.float64), self._total, **signal)
        before = self.params
        self.params, self.state = self.rule.update(xp, self._phi, self.state, before, signal)
        return [(new - old).numpy() for new, old in zip(self.params, before, strict=True)]

    def memory(self, index=0):
        memory = Memory.of(xp, self.state[f"memory_{index}"][:, None])
        return tf.nest.map_structure(lambda x: x.numpy().squeeze(), memory)


def first_memory(starts, gradients=None, index=0, **options):
    run = Run(starts, **options)
    run.step(gradients or [noise(np.shape(start), 9) for start in starts])
    return run.memory(index)


def trained(shape, seed=0):
    """A random start, plus a few directions that training might have added."""
    rows, columns = noise((shape[0], 4), seed + 100), noise((4, shape[1]), seed + 200)
    return 0.05 * (noise(shape, seed) + 0.25 * rows @ columns)


def test_a_step_is_adam_between_two_deflations():
    design, run = Design(), Run([0.1 * noise((12, 20)), noise(20)])
    m, v = ([np.zeros((12, 20)), np.zeros(20)] for _ in range(2))
    for t in range(1, 6):
        before = [each.numpy() for each in run.params]
        gradients = [noise((12, 20), t) + 3, noise(20, t)]
        moves = run.step(gradients)
        rate = float(timing.rate_at(xp, design, tf.constant(float(t)), tf.constant(100.0)))
        left, right = (run.state[f"{side}_0"].numpy() for side in ("left", "right"))

        def deflated(x, left=left, right=right):
            if x.ndim == 1:
                return x
            return (np.eye(12) - left.T @ left) @ x @ (np.eye(20) - right.T @ right)

        for n, g in enumerate(gradients):
            choice, h = run.memory(n).choice, deflated(g)
            m[n] += choice.momentum_rate * (h - m[n])
            v[n] += design.square_rate * (h * h - v[n])
            u = deflated((m[n] + choice.momentum_rate * (h - m[n])) / np.sqrt(v[n]))
            if u.ndim == 2:
                u /= np.sqrt(np.mean(u * u) + design.least_direction**2)
            expected = -rate * choice.size * u - rate**2 * choice.decay * before[n]
            np.testing.assert_allclose(moves[n], expected, rtol=1e-4, atol=1e-9)


def test_deflation_brings_the_strongest_directions_down_to_the_rest():
    directions = np.linalg.qr(noise((60, 60)))[0]
    spread = np.r_[30, 10, 5, np.ones(57)]
    run = Run([0.1 * noise((60, 200))], deflation_power=0.5)
    for t in range(28):
        run.step([directions * spread @ noise((60, 200), t + 1)])
    left = run.state["left_0"].numpy()
    after = np.linalg.norm((np.eye(60) - left.T @ left) @ directions * spread, axis=0)
    assert after.max() < 2.5
    assert after.min() > 0.7


def test_a_transpose_takes_the_same_steps_and_the_scale_of_the_loss_does_not_matter():
    shapes = [(30, 30), (8, 50), (50,)]
    plain = Run([0.1 * noise(shape) for shape in shapes], output=0.2)
    turned = Run([0.1 * noise(shape).T for shape in shapes], output=0.2)
    for t in range(4):
        gradients = [noise(shape, t + 1) + 1 for shape in shapes]
        for ours, theirs in zip(
            plain.step(gradients), turned.step([g.T for g in gradients]), strict=True
        ):
            np.testing.assert_allclose(ours, theirs.T, atol=1e-9)
    sizes = [
        np.std(Run([0.1 * noise((30, 30))]).step([scale * noise((30, 30), 1)]))
        for scale in (1e-5, 1, 1e12)
    ]
    np.testing.assert_allclose(sizes, sizes[1], rtol=0.02)


@pytest.mark.parametrize("shape", [(8, 32), (64, 64), (3, 3, 8, 16), (700, 600)])
def test_no_usual_start_is_taken_for_trained(shape):
    rng, flat = np.random.default_rng(0), (int(np.prod(shape[:-1])), shape[-1])
    starts = [
        rng.normal(size=flat),
        rng.uniform(0, 1, flat),
        rng.normal(size=flat).clip(-2, 2),
        np.linalg.qr(rng.normal(size=(max(flat),) * 2))[0][: flat[0], : flat[1]],
        np.eye(*flat),
        np.zeros(flat),
        np.full(flat, 0.1),
    ]
    run = Run([start.reshape(shape) for start in starts])
    run.step([noise(shape)] * len(starts))
    assert [run.memory(n).start.trained for n in range(len(starts))] == [0] * len(starts)


def test_a_deep_trained_model_takes_small_steps_but_its_new_head_larger_ones():
    shapes = [(96, 96)] * 12
    rest = [0.05 * noise((96, 10)), np.ones(96)]
    fresh, tuned = (
        Run([*body, *rest])
        for body in (
            [0.05 * noise(shape, n) for n, shape in enumerate(shapes)],
            [trained(shape, n) for n, shape in enumerate(shapes)],
        )
    )
    for run in (fresh, tuned):
        run.step([noise(each.shape, 50) for each in run.params])
    body, head, gain = (
        tuned.memory(n).choice.size / fresh.memory(n).choice.size for n in (0, 12, 13)
    )
    assert body < 0.35
    assert gain < 0.4
    assert 1.5 * body < head < 1


def test_a_wide_model_takes_smaller_steps_in_every_tensor():
    def sizes(short):
        starts = [0.02 * noise((short, 512)), np.ones(512)]
        return np.array([first_memory(starts, index=n).choice.size for n in range(2)])

    np.testing.assert_allclose(sizes(64), sizes(128))
    np.testing.assert_allclose(sizes(512) / sizes(128), 4 ** Design().breadth_power)


def test_a_table_is_known_by_its_use_or_its_start_and_silent_units_make_none():
    def table(start, used):
        gradient = noise(start.shape, 1) * (np.arange(len(start)) < used * len(start))[:, None]
        return first_memory([start], [gradient]).start.table

    small, unit = 0.03 * noise((400, 16)), noise((400, 16))
    assert (table(small, used=0.05), table(unit, used=1)) == (1, 1)
    assert (table(small, used=0.5), table(0.1 * noise((64, 64)), used=0.1)) == (0, 0)
    assert table(small, used=0) == 0


def test_only_a_table_at_unit_variance_forgets_the_rows_that_get_no_gradient():
    """A trained table can look just like a random one."""

    def unused_rows_move(scale):
        gradient = noise((400, 16), 1) * (np.arange(400) < 20)[:, None]
        return np.abs(Run([scale * noise((400, 16))]).step([gradient])[0][20:]).max()

    assert unused_rows_move(0.5) == unused_rows_move(0.03) == 0 < unused_rows_move(1)


def test_a_very_sparse_table_moves_its_rows_no_faster_than_a_busier_one():
    def largest_move(rows):
        gradient = np.zeros((rows, 8))
        gradient[:20] = noise((20, 8), 1)
        return np.abs(Run([0.03 * noise((rows, 8))]).step([gradient])[0][:20]).max()

    assert largest_move(100_000) < 1.5 * largest_move(10_000)


def test_a_kernel_stops_when_its_gradient_does():
    run = Run([0.1 * noise((20, 20))], total_steps=10_000, warm_up=1e-4, decay=0)
    first = np.std(run.step([noise((20, 20), 1)]))
    for _ in range(60):
        last = np.std(run.step([np.zeros((20, 20))]))
    assert last < 0.05 * first


@pytest.mark.parametrize("output", [-30, 30])
def test_no_phi_makes_the_decay_negative_or_leaves_the_designs_reach(output):
    starts = [0.1 * noise((20, 30)), trained((64, 64)), noise((200, 8), 3)]
    for index in range(len(starts)):
        designed, bent = (first_memory(starts, index=index, output=x).choice for x in (0, output))
        assert bent.decay > 0
        assert 0 < bent.momentum_rate < 1
        assert 0.1 < abs(np.log(bent.size / designed.size)) <= Design().reach + 1e-9


def test_weight_decay_is_adamws_at_the_rate_that_the_step_implies():
    start, gradient = 0.1 * noise((20, 30)), noise((20, 30), 1)
    plain, decayed = (
        Run([start], decay=0).step([gradient], options=[TensorOptions(weight_decay=x)])[0]
        for x in (0.0, 0.1)
    )
    rate = 5 * np.sqrt(np.mean(plain**2))
    np.testing.assert_allclose(decayed - plain, -0.1 * rate * start, rtol=0.15)


def test_reviews_thin_out_to_an_even_gap():
    design = Design(review_every=5)
    due = [t for t in range(1, 31) if timing.is_review(xp, design, tf.constant(float(t)))]
    assert due == [1, 3, 6, 10, 15, 20, 25, 30]


def test_the_schedule_warms_up_and_falls_with_or_without_a_length():
    def rates(total):
        steps = tf.range(1.0, 3000)
        return timing.rate_at(xp, Design(), steps, tf.constant(total)).numpy()

    planned, open_ended = rates(1000.0), rates(0.0)
    for each in (planned, open_ended):
        peak = each.argmax()
        assert 2 < peak < 100
        assert (np.diff(each[: peak + 1]) > 0).all()
        assert (np.diff(each[peak:]) <= 0).all()
    assert 0 < planned[-1] == planned[999] < 0.02 * planned.max()
    assert open_ended[-1] > 0.2 * open_ended.max()


def test_a_weights_file_holds_every_constant_that_its_steps_depend_on(tmp_path):
    fresh_phi(design={"size": 0.123}).save(path := tmp_path / "phi.safetensors")
    stored = stepsmith.load(path).keras_optimizer().get_config()["method"]["design"]
    assert stored == Design(size=0.123).model_dump()
    for file in (path, PRETRAINED_PATH):
        assert all(name.encode() in file.read_bytes() for name in Design.model_fields)


def test_the_pretrained_phi_is_the_untrained_start_of_its_committed_spec():
    learned = stepsmith.pretrained()
    assert learned.spec == parse_spec(example_file("pretrained"))
    assert learned.metadata.step == 0
    for name, value in learned.untrained().phi.items():
        np.testing.assert_array_equal(learned.phi[name], value)
