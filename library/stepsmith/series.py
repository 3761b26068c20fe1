"""The curves that a run records, known from its spec alone."""

Curves = dict[str, dict[str, list[float]]]
"""For each series, its `steps` and `values`, as a job's metrics have them."""

_SERIES = {
    "few_shot": ("loss", "gradient_norm", "accuracy", "validation_loss", "validation_accuracy"),
    "sinusoid": ("loss", "gradient_norm", "validation_loss"),
    "optimizer": ("loss", "gradient_norm", "validation_loss"),
}


def series_names(task_kind: str) -> tuple[str, ...]:
    return _SERIES[task_kind]
