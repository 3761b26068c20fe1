"""Untouched, the pretrained optimizer harms no model, and stays near tuned AdamW."""

import itertools

import numpy as np
import pytest

import stepsmith
from tests.support.drivers import KerasDriver, TorchDriver, noise

torch = pytest.importorskip("torch", reason="needs PyTorch: make .venv/.torch")
nn = torch.nn

in_both_frameworks = pytest.mark.parametrize("driver", [KerasDriver, TorchDriver])


def learned(params, steps):
    return stepsmith.pretrained().torch_optimizer(params, total_steps=steps)


def adamw(rate):
    """With a warm-up over a twentieth of the run, and a linear decay."""

    def make(params, steps):
        optimizer, done = torch.optim.AdamW(params, rate), itertools.count()

        def schedule(*_):
            step = next(done)
            optimizer.param_groups[0]["lr"] = rate * min(20 * (step + 1) / steps, 1 - step / steps)

        optimizer.register_step_pre_hook(schedule)
        return optimizer

    return make


def train(model, make_optimizer, steps, loss_at):
    """`loss_at` takes the model and the step."""
    optimizer = make_optimizer([p for p in model.parameters() if p.requires_grad], steps)
    for step in range(steps):
        optimizer.zero_grad()
        loss_at(model, step).backward()
        optimizer.step()
    return model


def tuned_adamw(result_of, rates):
    results = [result_of(adamw(rate)) for rate in rates]
    assert min(results) not in (results[0], results[-1]), f"the rates miss the best: {results}"
    return min(results)


def mlp(*sizes):
    torch.manual_seed(0)
    layers = [(nn.Linear(*pair), nn.ReLU()) for pair in itertools.pairwise(sizes)]
    return nn.Sequential(*itertools.chain(*layers))[:-1]


def mse(x, y):
    return lambda model, step=0: (model(x) - y).square().mean()


def a_days_loss(day):
    slopes = torch.randn(8, 1, generator=torch.Generator().manual_seed(100)) / 2
    torch.manual_seed(day)
    x = torch.randn(256, 8)
    return mse(x, torch.sin(x @ slopes) + 0.2 * torch.randn(256, 1))


@pytest.mark.slow
def test_daily_retraining_keeps_the_weights_small_and_the_model_useful():
    def after_a_month(make_optimizer):
        model = mlp(8, 32, 32, 1)
        for day in range(30):
            train(model, make_optimizer, 100, a_days_loss(day))
        largest = max(p.abs().max().item() for p in model.parameters())
        return largest, np.mean([a_days_loss(day)(model).item() for day in range(30, 35)])

    largest, tomorrows_loss = after_a_month(learned)
    assert largest < 10
    # It learns each day's noise by heart, which Adam does not, so its loss on new data is higher.
    assert tomorrows_loss < 2 * after_a_month(adamw(0.01))[1]


@in_both_frameworks
@pytest.mark.parametrize("lr", [1.0, 10.0])
def test_rows_with_no_gradient_do_not_grow(driver, lr):
    run, is_used = driver(stepsmith.pretrained(), [start := noise((100, 8))], 20, lr=lr), 50
    for _ in range(20):
        (table,) = run.step([run.values()[0] * (np.arange(100) < is_used)[:, None]])
    growth = np.linalg.norm(table, axis=1) / np.linalg.norm(start, axis=1)
    assert growth[is_used:].max() < 1.0001
    assert growth[:is_used].mean() < 1


@in_both_frameworks
@pytest.mark.parametrize("bad_step", [0, 2])
@pytest.mark.parametrize("bad_tensor", [0, 1])
def test_a_nan_gradient_reaches_no_other_tensor(driver, bad_step, bad_tensor):
    starts = [0.2 * noise(shape) for shape in [(24, 16), (16,), (16, 16), (16,)]]
    run = driver(stepsmith.pretrained(), starts, 50)
    for step in range(5):
        gradients = [each.copy() for each in starts]
        if step == bad_step:
            gradients[bad_tensor].flat[0] = np.nan
        before, after = run.values(), run.step(gradients)
    for n in set(range(len(starts))) - {bad_tensor}:
        assert np.isfinite(after[n]).all()
        assert np.vdot(before[n] - after[n], starts[n]) > 0  # It still descends.


TOPICS = [
    "dog cat horse rabbit sheep tiger goat wolf lion bear monkey donkey",
    "bread cheese soup pasta rice salad butter cake pizza stew sausage noodles",
    "truck train bus bicycle tram ferry taxi scooter van tractor jet motorbike",
    "violin piano flute drum guitar trumpet harp cello banjo clarinet organ trombone",
]
FRAMES = ["we talked about the {}", "she saw a {} today", "is that your {}?", "the {} was new"]


MINILM = "sentence-transformers/all-MiniLM-L6-v2"


def fine_tuned(make_optimizer, adapted=lambda model: model):
    """Loss and accuracy on other words, which only what the model knew before can place."""
    transformers = pytest.importorskip("transformers")
    tokenizer = transformers.AutoTokenizer.from_pretrained(MINILM)

    def sentences(words):
        pairs = [
            (frame.format(word), label)
            for label, topic in enumerate(TOPICS)
            for word, frame in itertools.product(topic.split()[words], FRAMES)
        ]
        texts, labels = zip(*pairs, strict=True)
        tokens = tokenizer(list(texts), padding=True, return_tensors="pt")
        return {**tokens, "labels": torch.tensor(labels)}

    def loss_at(model, step):
        rows = torch.randint(len(seen["labels"]), (8,))
        return model(**{key: value[rows] for key, value in seen.items()}).loss

    seen, unseen = sentences(slice(6)), sentences(slice(6, None))
    torch.manual_seed(0)
    model = transformers.AutoModelForSequenceClassification.from_pretrained(MINILM, num_labels=4)
    model = train(adapted(model).train(), make_optimizer, 40, loss_at)
    with torch.no_grad():
        output = model.eval()(**unseen)
    return output.loss.item(), (output.logits.argmax(1) == unseen["labels"]).float().mean().item()


def with_lora(model):
    peft = pytest.importorskip("peft")
    layers = ["query", "value"]
    config = peft.LoraConfig(task_type="SEQ_CLS", r=8, lora_alpha=16, target_modules=layers)
    return peft.get_peft_model(model, config)


@pytest.mark.slow
def test_fine_tuning_a_pretrained_transformer_keeps_what_it_knows():
    assert fine_tuned(learned)[1] > 0.9


@pytest.mark.slow
def test_lora_of_rank_8_comes_near_tuned_adamw():
    """AdamW's rate is the best of 0.001, 0.003, 0.01 and 0.03."""
    loss, tuned = (fine_tuned(each, with_lora)[0] for each in (learned, adamw(0.01)))
    assert loss < tuned + 0.1


@pytest.mark.slow
def test_factorisation_from_embeddings_default_start_is_level_with_tuned_adam():
    torch.manual_seed(0)
    pairs, truth = torch.randint(500, (2, 20_000)), torch.randn(2, 500, 4)
    ratings = (truth[0, pairs[0]] * truth[1, pairs[1]]).sum(1) / 2 + 0.1 * torch.randn(20_000)

    def loss_on(tables, rows):
        users, items = (table(ids[rows]) for table, ids in zip(tables, pairs, strict=True))
        return ((users * items).sum(1) - ratings[rows]).square().mean()

    def final_loss(make_optimizer):
        torch.manual_seed(1)
        tables = nn.ModuleList(nn.Embedding(500, 16) for _ in range(2))
        train(tables, make_optimizer, 600, lambda x, _: loss_on(x, torch.randint(20_000, (256,))))
        return loss_on(tables, slice(None)).item()

    assert final_loss(learned) < 1.1 * tuned_adamw(final_loss, [0.03, 0.06, 0.1, 0.2, 0.4])


class CoarseProducts(torch.utils._python_dispatch.TorchDispatchMode):
    """Matrix products read their factors as bfloat16, as on a TPU or at "medium" precision."""

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        if function.overloadpacket.__name__.rstrip("_") in ("mm", "bmm", "addmm", "baddbmm"):
            args = (*args[:-2], *(each.bfloat16().to(each.dtype) for each in args[-2:]))
        return function(*args, **kwargs or {})


def test_matrix_products_at_bfloat16_precision_train_as_in_float32():
    """Wide layers and a single output give gradients of nearly rank one, the hardest case."""

    def final_loss():
        model, loss = mlp(8, 32, 256, 1), a_days_loss(0)
        return loss(train(model, learned, 60, loss)).item()

    exact = final_loss()
    with CoarseProducts():
        assert final_loss() < exact + 0.02  # Half of the labels' noise variance.
