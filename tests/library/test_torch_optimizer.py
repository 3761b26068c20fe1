"""PyTorch runs in processes of its own here, as it does for a user without TensorFlow."""

import importlib.util
import subprocess
import sys

import numpy as np
import pytest

import stepsmith
from stepsmith.core.runtime import tf

import keras  # isort: skip

pytestmark = pytest.mark.skipif(
    importlib.util.find_spec("torch") is None, reason="needs PyTorch: make .venv/.torch"
)

PRELUDE = """
import copy, io, sys
import numpy as np, stepsmith, torch
from torch import nn
phi = stepsmith.pretrained()
torch.manual_seed(0)
x, y = torch.randn(64, 6), torch.randn(64, 3)

def network():
    torch.manual_seed(1)
    return nn.Sequential(nn.Linear(6, 20), nn.Tanh(), nn.Linear(20, 3))

def train(model, optimizer, steps):
    for _ in range(steps):
        optimizer.zero_grad()
        loss = ((model(x.to(model[0].weight.dtype)) - y) ** 2).mean()
        loss.backward()
        optimizer.step()
    return loss.item()
"""


def in_torch(script, cwd=None):
    check = "assert not {'tensorflow', 'keras'} & set(sys.modules)"
    command = [sys.executable, "-c", f"{PRELUDE}\n{script}\n{check}"]
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_it_follows_the_keras_trajectory_with_convolutions_and_sparse_embeddings(tmp_path):
    rng, layers = np.random.default_rng(0), keras.layers
    tokens, targets = rng.integers(0, 30, (16, 5, 5)), rng.normal(size=(16, 3)).astype("float32")
    keras.utils.set_random_seed(0)
    parts = [layers.Embedding(30, 4), layers.Conv2D(9, 3, activation="tanh"), layers.Flatten()]
    parts.append(layers.Dense(81, "relu"))  # square, and with units that never fire
    model = keras.Sequential([keras.Input((5, 5), dtype="int32"), *parts, layers.Dense(3)])
    parts[-1].bias.assign(np.resize([1.0, -5.0], 81))

    def in_torch_layout():
        table, kernel, bias, square, shift, head, offset = model.get_weights()
        return [table, kernel.transpose(3, 2, 0, 1), bias, square.T, shift, head.T, offset]

    np.savez(tmp_path / "start.npz", tokens, targets, *in_torch_layout())
    optimizer = stepsmith.pretrained().keras_optimizer(20, weight_decay=0.1, learning_rate=1.0)
    for _ in range(20):
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean((model(tokens) - targets) ** 2)
        optimizer.apply(tape.gradient(loss, model.trainable_variables), model.trainable_variables)
    script = """
tokens, targets, *params = map(torch.tensor, np.load("start.npz").values())
params = [nn.Parameter(each.contiguous()) for each in params]
table, kernel, bias, square, shift, head, offset = params
optimizer, F = phi.torch_optimizer(params, total_steps=20, weight_decay=0.1), nn.functional
for _ in range(20):
    optimizer.zero_grad()
    images = F.embedding(tokens, table, sparse=True).permute(0, 3, 1, 2)
    features = F.conv2d(images, kernel, bias).tanh().permute(0, 2, 3, 1).flatten(1)
    F.mse_loss(F.linear(F.linear(features, square, shift).relu(), head, offset), targets).backward()
    optimizer.step()
np.savez("end.npz", *(each.detach() for each in params))
"""
    in_torch(script, tmp_path)
    starts = list(np.load(tmp_path / "start.npz").values())[2:]
    ends = np.load(tmp_path / "end.npz").values()
    for start, ours, theirs in zip(starts, in_torch_layout(), ends, strict=True):
        assert abs(ours - theirs).max() < 0.02 * abs(ours - start).max()


def test_it_continues_exactly_from_a_state_dict_also_in_half_precision():
    in_torch("""
for dtype in (torch.float32, torch.bfloat16):
    model = network().to(dtype)
    optimizer = phi.torch_optimizer(model.parameters(), total_steps=40)
    first = train(model, optimizer, 10)
    torch.save([model.state_dict(), optimizer.state_dict()], file := io.BytesIO())
    copied = copy.deepcopy((model, optimizer))
    again = network().to(dtype)
    resumed = phi.torch_optimizer(again.parameters(), total_steps=40)
    for target, state in zip((again, resumed), torch.load(io.BytesIO(file.getvalue()))):
        target.load_state_dict(state)
    assert train(again, resumed, 30) == train(model, optimizer, 30) == train(*copied, 30) < first
""")


def test_groups_schedulers_closures_frozen_parameters_and_autocast():
    in_torch("""
def moves(first_group, after=lambda optimizer: None):
    model, start = network(), network()
    groups = [{"params": model[0].parameters(), **first_group}, {"params": model[2].parameters()}]
    optimizer = phi.torch_optimizer(groups, total_steps=1)
    assert isinstance(optimizer, torch.optim.Optimizer)
    after(optimizer)
    train(model, optimizer, 1)
    return [(model[n].weight - start[n].weight).detach() for n in (0, 2)]

(first, last), (halved, same) = moves({}), moves({"lr": 0.5})
assert first.abs().max() > 1e-3 and torch.equal(last, same)
assert torch.allclose(halved, first / 2, atol=1e-6)
assert not torch.equal(moves({"weight_decay": 1.0})[0], first)
halving, quartering = (
    moves({}, lambda optimizer: torch.optim.lr_scheduler.ConstantLR(optimizer, factor))[1]
    for factor in (0.5, 0.25)
)
assert halving.abs().max() > 1e-4 and torch.allclose(quartering, halving / 2, atol=1e-6)

model = network()
model[0].requires_grad_(False)
optimizer = phi.torch_optimizer(model.parameters(), total_steps=30)
def closure():
    optimizer.zero_grad()
    (loss := ((model(x) - y) ** 2).mean()).backward()
    return loss
losses = []
for _ in range(30):
    with torch.autocast("cpu"):
        losses.append(optimizer.step(closure))
assert losses[-1] < losses[0] and torch.equal(model[0].weight, network()[0].weight)
assert len(optimizer.state) == 2
""")


def test_the_keras_optimizer_runs_on_the_torch_backend_too(monkeypatch):
    monkeypatch.setenv("KERAS_BACKEND", "torch")
    script = f"""{PRELUDE}
import keras
model = keras.Sequential([keras.layers.Dense(20, "tanh"), keras.layers.Dense(3)])
model.compile(phi.keras_optimizer(total_steps=60), "mse")
losses = model.fit(x, y, batch_size=64, epochs=60, verbose=0).history["loss"]
print(losses[-1] < 0.6 * losses[0])
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout.strip() == "True", done.stderr
