"""The curves that a run records, known from its spec alone."""

Curves = dict[str, dict[str, list[float]]]
"""For each series, its `steps` and `values`, as a job's metrics have them."""

_TRAINING = {
    "few_shot": ("loss", "gradient_norm", "accuracy"),
    "optimizer": ("loss", "gradient_norm"),
}


def series_names(task_kind: str) -> tuple[str, ...]:
    return (*_TRAINING[task_kind], "validation_loss", "validation_accuracy")
