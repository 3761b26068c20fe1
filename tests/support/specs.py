"""Specs that train in moments."""


def merged(spec, changes):
    return spec | {
        name: spec.get(name, {}) | change if isinstance(change, dict) else change
        for name, change in changes.items()
    }


def few_shot(**changes):
    spec = {
        "task": {"kind": "few_shot", "dataset": "digits", "ways": 3, "shots": 2, "queries": 4},
        "model": {"kind": "mlp", "norm": "layer", "head": "zero"},
        "method": {"inner_steps": 2},
        "outer": {"steps": 20, "validation_tasks": 4},
        "evaluation": {"tasks": 6, "tuning_tasks": 2, "baselines": []},
    }
    return merged(spec, changes)


def optimizer(**changes):
    sizes = {"workloads": 1, "width": 8, "depth": 1, "batch_size": 16, "examples": 200}
    spec = {
        "task": {"kind": "optimizer", "networks": ["mlp"], "horizon": 6, **sizes},
        "outer": {"steps": 10, "meta_batch": 2, "validation_tasks": 2},
        "evaluation": {"tasks": 4, "long_tasks": 0, "baselines": []},
    }
    return merged(spec, changes)


# Sound at first. The outer steps then throw the inner rate so high that the loss overflows.
DIVERGING = few_shot(
    model={"norm": "none"},
    method={"kind": "sgd", "learning_rate": 1e-3},
    outer={"learning_rate": 100, "validate_every": 50},
)
