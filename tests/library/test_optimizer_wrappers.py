"""What the Keras and PyTorch optimizers do around the rule: odd tensors, states and schedules."""

import socket
import warnings

import numpy as np
import pytest

from stepsmith.core.runtime import tf
from stepsmith.errors import InputError
from stepsmith.optimizers import Adafactor, Adam
from stepsmith.rules.tensor_lstm import TensorLstm
from tests.support.drivers import KerasDriver, TorchDriver, noise
from tests.support.phis import fresh_phi, retired_phi

import keras  # isort: skip

PHI = fresh_phi()
STEADY = fresh_phi(kind="sgd", learning_rate=1.0)


@pytest.fixture
def torch():
    return pytest.importorskip("torch", reason="needs PyTorch: make .venv/.torch")


@pytest.fixture(params=["keras", "torch"])
def driver(request):
    if request.param == "keras":
        return KerasDriver
    request.getfixturevalue("torch")
    return TorchDriver


def test_a_tensor_with_no_elements_is_skipped(driver):
    matrix, empty = noise((6, 4)), np.zeros((0, 4))
    with_it = driver(PHI, [matrix, empty], 10).descend(2)
    np.testing.assert_array_equal(with_it[0], driver(PHI, [matrix], 10).descend(2)[0])
    assert driver(PHI, [empty], 10).descend(1)[0].shape == (0, 4)


@pytest.mark.parametrize(("given", "expected"), [(200, 200), (None, 20)])
def test_total_steps_is_the_checkpoints_only_if_none_is_given(driver, given, expected, tmp_path):
    first = driver(PHI, [noise((6, 4))], 20)
    second = driver(PHI, first.descend(2), given)
    second.load(first.save(tmp_path))
    assert second.optimizer.total_steps == expected
    first.optimizer.total_steps = expected
    np.testing.assert_array_equal(second.descend(2)[0], first.descend(2)[0])


def test_a_state_brings_its_phi(driver, tmp_path):
    first = driver(fresh_phi(kind="adam", learning_rate=0.03), [noise((6, 4))], 20)
    second = driver(PHI, first.descend(2))
    with pytest.warns(UserWarning, match="another φ, of adam"):
        second.load(first.save(tmp_path))
    np.testing.assert_array_equal(second.descend(2)[0], first.descend(2)[0])


def test_keras_does_not_change_phi_under_a_step_that_may_be_compiled(tmp_path):
    first, second = (KerasDriver(phi, [noise((6, 4))]) for phi in (STEADY, PHI))
    second.descend(1)
    with pytest.warns(UserWarning, match="another φ"), pytest.raises(ValueError, match="stepped"):
        second.load(first.save(tmp_path))


def test_pytorch_refuses_another_optimizers_state(torch):
    run = TorchDriver(PHI, [noise((6, 4))], 20)
    run.descend(1)
    (adamw := torch.optim.AdamW(run.tensors)).step()
    with pytest.raises(InputError, match=r"another optimizer.*betas"):
        run.optimizer.load_state_dict(adamw.state_dict())
    assert run.optimizer.total_steps == 20


def test_keras_loads_the_weights_without_another_optimizers_state(tmp_path):
    first, second = KerasDriver(PHI, [noise((6, 4))]), KerasDriver(PHI, [np.zeros((6, 4))], 20)
    first.use(keras.optimizers.AdamW())
    (weights,) = first.descend(2)
    with pytest.warns(UserWarning, match="another optimizer's state"):
        second.load(first.save(tmp_path))
    np.testing.assert_array_equal(second.values()[0], weights)
    assert (int(second.optimizer.iterations), second.optimizer.total_steps) == (0, 20)


def test_a_habitual_rate_is_said_to_be_a_multiplier(driver):
    with pytest.warns(UserWarning, match="is a multiplier.*1,000 times smaller"):
        driver(PHI, [noise((6, 4))], lr=1e-3)
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "stepsmith")
        run = driver(PHI, [noise((6, 4))], lr=0.1)

    def schedule_by_hand():
        for rate in (3e-4, 2e-4):
            run.set_rate(rate)
            run.descend(1)

    with pytest.warns(UserWarning, match="is a multiplier") as said:
        schedule_by_hand()
    assert len(said) == 1


@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
def test_half_precision_weights_follow_steps_below_their_resolution(driver, dtype):
    start = np.tile([1.0, -1.0, 3.0], (400, 1)) * 2.0 ** (np.arange(400) % 4)[:, None]
    run, gradient = (
        driver(STEADY, [start], dtype=dtype),
        2e-4 * start * np.linspace(0, 2, 400)[:, None],
    )
    for _ in range(50):
        (end,) = run.step([gradient])
    np.testing.assert_array_equal(end[0], start[0])  # Its gradient is zero.
    assert np.mean(1 - end / start, axis=0) == pytest.approx([50 * 2e-4] * 3, rel=0.1)
    assert np.isnan(run.step([np.nan * start])[0]).all()


def test_half_precision_resumes_exactly_with_no_more_state(driver, tmp_path):
    first = driver(PHI, [noise((6, 4))], 20, dtype="bfloat16")
    second = driver(PHI, first.descend(3), dtype="bfloat16")
    second.load(first.save(tmp_path))
    np.testing.assert_array_equal(second.descend(3)[0], first.descend(3)[0])
    (full := driver(PHI, [noise((6, 4))], 20)).descend(1)
    assert first.state_size() == full.state_size()


@pytest.mark.parametrize("optimizer", [Adam, Adafactor, PHI.keras_optimizer])
def test_keras_refuses_a_complex_variable(optimizer):
    variable = keras.Variable(np.ones(3, "complex64"), dtype="complex64", name="phase")
    with pytest.raises(InputError, match="complex variables such as 'phase'"):
        optimizer().apply([tf.ones(3, tf.complex64)], [variable])


def test_pytorch_refuses_a_complex_parameter_once_it_trains(torch):
    param = torch.ones(3, dtype=torch.complex64)
    optimizer = PHI.torch_optimizer([param])
    param.requires_grad_().grad = torch.ones_like(param)
    for use in (optimizer.step, lambda: PHI.torch_optimizer([param])):
        with pytest.raises(InputError, match="complex"):
            use()


@pytest.mark.parametrize(("shape", "axis"), [((3, 8, 8), 0), ((8, 5, 3), -1)])
def test_a_stack_takes_the_steps_of_separate_tensors(driver, shape, axis, tmp_path):
    experts = [each * 3.0**n for n, each in enumerate(np.moveaxis(noise(shape), axis, 0))]
    first = driver(PHI, [np.stack(experts, axis)], 10, stack_axis=axis, weight_decay=0.1)
    resumed = driver(PHI, first.descend(2), stack_axis=axis, weight_decay=0.1)
    resumed.load(first.save(tmp_path))
    separate = driver(PHI, experts, 10, weight_decay=0.1).descend(4)
    np.testing.assert_allclose(resumed.descend(2)[0], np.stack(separate, axis), atol=1e-5)


def test_a_stack_needs_its_axis(driver):
    with pytest.raises(InputError, match=r"shape \(6, 4\) has no axis 2"):
        driver(PHI, [noise((6, 4))], stack_axis=2)


def test_keras_keeps_its_stacks_in_its_config_and_refuses_a_pattern_that_finds_none():
    config = PHI.keras_optimizer(stack_axes={"experts": 0}).get_config()
    optimizer = type(PHI.keras_optimizer()).from_config(config)
    assert optimizer.get_config() == config
    with pytest.raises(InputError, match="'experts', which is in no variable's path"):
        optimizer.build([keras.Variable(noise((3, 4, 4)), name="kernel")])


def test_fsdp2_is_refused_by_name(torch, tmp_path):
    from torch.distributed.device_mesh import init_device_mesh
    from torch.distributed.fsdp import fully_shard

    with pytest.MonkeyPatch.context() as patch:
        loopback = next(name for _, name in socket.if_nameindex() if name.startswith("lo"))
        patch.setenv("GLOO_SOCKET_IFNAME", loopback)
        torch.distributed.init_process_group("gloo", f"file://{tmp_path}/s", world_size=1, rank=0)
    try:
        model = fully_shard(torch.nn.Linear(4, 4), mesh=init_device_mesh("cpu", (1,)))
        with pytest.raises(InputError, match="FSDP2"):
            PHI.torch_optimizer(model.parameters())
    finally:
        torch.distributed.destroy_process_group()


def test_only_a_rule_with_a_schedule_needs_total_steps(driver):
    start = noise((6, 4))
    assert np.linalg.norm(driver(PHI, [start]).descend(10)[0]) < np.linalg.norm(start)
    for phi in (retired_phi(), fresh_phi(kind="adam", schedule="cosine")):
        with pytest.raises(InputError, match="needs total_steps"):
            driver(phi, [start])


@pytest.mark.parametrize(("given", "told"), [(None, 0), (7, 7)])
def test_the_rule_is_told_zero_for_an_unknown_length(driver, given, told, lengths_told):
    driver(PHI, [noise((6, 4))], given).descend(1)
    assert lengths_told == [told]


@pytest.fixture
def lengths_told(monkeypatch):
    lengths, update_each = [], TensorLstm.update_each

    def note(length):
        lengths.append(float(length))

    def noting(self, xp, phi, states, params, signal):
        if tf.is_symbolic_tensor(signal.total_steps):  # It has a value only when the graph runs.
            tf.numpy_function(note, [signal.total_steps], [])
        else:
            note(signal.total_steps)
        return update_each(self, xp, phi, states, params, signal)

    monkeypatch.setattr(TensorLstm, "update_each", noting)
    return lengths


def test_phi_leaves_the_plan_to_one_cycle_lr_and_says_so_once(torch, lengths_told):
    run = TorchDriver(PHI, [start := noise((6, 4))], 10)
    scheduler = torch.optim.lr_scheduler.OneCycleLR(run.optimizer, max_lr=1, total_steps=10)
    with pytest.warns(UserWarning, match="a schedule drives lr: φ ignores total_steps") as said:
        (end,) = run.descend(10, after_each=scheduler.step)
    assert (len(said), lengths_told[1:]) == (1, [0] * 9)
    assert np.linalg.norm(end) < np.linalg.norm(start)


def test_phi_leaves_the_plan_to_a_keras_schedule(lengths_told):
    schedule = keras.optimizers.schedules.CosineDecay(1e-3, 10)
    with pytest.warns(UserWarning, match="stepsmith") as said:
        KerasDriver(PHI, [noise((6, 4))], 10, lr=schedule).descend(1)
    assert "ignores total_steps" in str(said[0].message)
    assert "is a multiplier" in str(said[1].message)
    assert lengths_told == [0]


def test_a_rule_that_needs_its_own_schedule_says_that_two_are_stacked():
    with pytest.warns(UserWarning, match="two schedules are stacked"):
        retired_phi().keras_optimizer(
            10, learning_rate=keras.optimizers.schedules.CosineDecay(1.0, 9)
        )


@pytest.mark.filterwarnings("ignore:Gradients do not exist")
def test_a_tensor_may_get_its_gradient_late_or_only_at_times(driver):
    run, moves = driver(PHI, [0.2 * noise((6, 4))] * 3, 100), []
    for step in range(12):
        always, late, at_times = before = run.values()
        after = run.step([always, late if step >= 8 else None, None if step % 2 else at_times])
        moves.append(np.linalg.norm(before, axis=(1, 2)) - np.linalg.norm(after, axis=(1, 2)))
    always, late, at_times = np.transpose(moves)
    assert not np.any([*late[:8], *at_times[1::2]])
    for progress in (late[8:], at_times[::2]):
        assert progress.min() > 0
        assert 0.2 < progress.max() / always.max() < 2


def test_a_group_that_is_added_late_trains_and_resumes(torch, tmp_path):
    def add_group(run, start):
        run.tensors.append(torch.tensor(start, dtype=torch.float32, requires_grad=True))
        run.optimizer.add_param_group({"params": run.tensors[1:]})

    first = TorchDriver(PHI, [start := 0.2 * noise((6, 4))], 60)
    first.descend(20)
    add_group(first, start)
    early, late = first.descend(20)
    add_group(second := TorchDriver(PHI, [early]), late)
    second.load(first.save(tmp_path))
    np.testing.assert_array_equal(end := second.descend(20)[1], first.descend(20)[1])
    assert np.linalg.norm(end) < 0.9 * np.linalg.norm(start)


@pytest.mark.parametrize(("dtype", "tolerance"), [("float64", 1e-6), ("bfloat16", 0.02)])
@pytest.mark.filterwarnings("error:There is a performance drop")
def test_a_gpus_batched_operations_take_the_same_steps(monkeypatch, dtype, tolerance):
    pytest.importorskip("torch", reason="needs PyTorch: make .venv/.torch")
    from stepsmith.frameworks.torch_namespace import GpuNamespace

    shapes = [(20, 30), (30,), (8, 4, 3, 3), (1, 30), (100, 8)] * 3
    starts = [0.1 * noise(shape, n) for n, shape in enumerate(shapes)]

    def after_seven_steps():
        run = TorchDriver(fresh_phi(), starts, 20, dtype)
        return [run.step([noise(shape, 50 + t) for shape in shapes]) for t in range(7)][-1]

    one_by_one = after_seven_steps()
    monkeypatch.setattr("stepsmith.torch_optimizer.namespace_on", GpuNamespace)
    monkeypatch.setattr(GpuNamespace, "weights_at_once", 1600)  # Two of a shape go together.
    for start, ours, theirs in zip(starts, after_seven_steps(), one_by_one, strict=True):
        assert np.abs(ours - theirs).max() < tolerance < np.abs(ours - start).max()
