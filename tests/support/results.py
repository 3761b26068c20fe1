"""Result documents, for tests that play the worker's part."""

from stepsmith.formats.result import Result

_PROTOCOL = {"transductive": False, "split_digest": "", "tuning_tasks": 2, "weights_step": 2}


def _against_adam(mean, diverged=0, **curves):
    scores = {"mean": mean, "ci95": 0.02, "diverged": 0, "other_scores": {}, "curves": {}}
    verdict = {"difference": {"mean": 0.1, "ci95": 0.01}, "verdict": "better"}
    return {
        "tasks": 4,
        "learned": scores | {"diverged": diverged, "curves": curves},
        "baselines": [scores | verdict | {"name": "adam", "settings": {}}],
    }


def few_shot_result(accuracy, caveats=()):
    return Result(
        **_against_adam(accuracy),
        metric="accuracy",
        higher_is_better=True,
        protocol=_PROTOCOL | {"unseen_classes": True, "test_examples": 500},
        caveats=caveats,
    )


def optimizer_result(log_loss, diverged=0):
    run = {"training_loss": 0.1, "held_out_loss": 0.2, "seconds": 1, "learning_rate": None}
    runs = {name: run | {"diverged": False} for name in ("learned", "adam")}
    comparison = _against_adam(log_loss, diverged, loss=[1, 0.1], mix_adam=[0.4, 0.6])
    comparison["details"] = [{"workload": "mlp", "steps": 6, "runs": runs}]
    return Result(
        **comparison,
        long_horizon=comparison,
        metric="log10_training_loss",
        higher_is_better=False,
        protocol=_PROTOCOL | {"unseen_classes": False, "test_examples": None},
        caveats=[],
    )
