"""How what an earlier release stored is read today.

A stored spec has every default filled in, and must keep its meaning. So whoever renames, removes or
adds a field of the spec adds a step to `SPEC_UPGRADES`. Weights files take those steps as they are
read, and the jobs in a database when it is migrated.
"""

from collections.abc import Callable
from typing import Any, TypeAlias

from stepsmith.errors import WeightsError

Upgrade: TypeAlias = Callable[[dict[str, Any]], dict[str, Any]]


def _from_0_1_0(spec: dict[str, Any]) -> dict[str, Any]:
    if "outer" in spec:
        spec = spec | {"workers": 1, "priority": 0}
    if spec["method"]["kind"] == "tensor_lstm":
        spec = spec | {"method": spec["method"] | {"kind": "tensor_lstm_v1"}}
    if spec["method"]["kind"] == "meta_lstm":
        added = {"second_order_gates": True, "max_gradient_norm": None, "step_bias_scale": 1.0}
        spec = spec | {"method": spec["method"] | added}
    if "ways" in spec["task"]:
        unset = dict.fromkeys(["max_images", "train_image_size"])
        off = dict.fromkeys(["crop", "colour_jitter", "class_loss"], 0.0)
        spec = spec | {"task": spec["task"] | unset | off}
    if (spec.get("model") or {}).get("kind") == "conv4":
        plain = {"global_pooling": False, "running_statistics": False}
        spec = spec | {"model": spec["model"] | plain}
    if "workloads" in spec["task"]:
        spec = spec | {"task": _with_workloads_of_0_1_0(spec["task"])}
    return spec


def _with_workloads_of_0_1_0(task: dict[str, Any]) -> dict[str, Any]:
    """Every run started fresh and knew its length, and built-in networks learned from images."""
    added = {"data": "images", "start": "fresh"}
    added_as_null = dict.fromkeys(["initialisation", "objective", "horizon", "examples"])
    if "networks" in task:
        task = task | {"networks": [each | added | added_as_null for each in task["networks"]]}
    return task | {"unknown_length_share": 0.0}


SPEC_UPGRADES: list[Upgrade] = [_from_0_1_0]
"""The first takes version 1 to 2, and so on.

Each also gets the headers of weights files and of optimizers' states. Those are sure to have only
`method`, and the `kind` of `task`.
"""


def spec_version() -> int:
    return 1 + len(SPEC_UPGRADES)


def upgraded_spec(spec: dict[str, Any], version: int) -> dict[str, Any]:
    for upgrade in SPEC_UPGRADES[version - 1 :]:
        spec = upgrade(spec)
    return spec


def upgraded_method(method: dict[str, Any], version: int) -> dict[str, Any]:
    """Of the φ that a Keras or PyTorch optimizer stored."""
    if version > spec_version():
        raise WeightsError("this optimizer is from a newer release; upgrade stepsmith")
    header = upgraded_spec({"task": {"kind": "optimizer"}, "method": method}, version)
    return dict(header["method"])


def upgraded_weights(document: dict[str, Any]) -> dict[str, Any]:
    """The JSON of a weights file, in today's format."""
    for upgrade in _WEIGHTS_UPGRADES[document["format_version"] - 1 :]:
        document = upgrade(document)
    if (version := document["spec_version"]) > spec_version():
        raise WeightsError("is from a newer release; upgrade stepsmith")
    return document | {name: upgraded_spec(document[name], version) for name in ("header", "spec")}


def _with_header(document: dict[str, Any]) -> dict[str, Any]:
    spec = document["spec"]
    header = {name: spec[name] for name in ("seed", "model", "method")}
    header |= {"task": {"kind": spec["task"]["kind"]}, "preprocessing": document["preprocessing"]}
    return document | {"header": header, "spec_version": 1}


_WEIGHTS_UPGRADES: list[Upgrade] = [_with_header]
