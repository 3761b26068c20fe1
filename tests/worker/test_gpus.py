"""What `--gpus` means. There is no GPU here, so the number that TensorFlow sees is given."""

import pytest

from stepsmith_cli.service import slots_for
from stepsmith_shared.errors import SetupError


@pytest.fixture
def pinned(monkeypatch):
    def pinned(option, allowed):
        monkeypatch.setattr("stepsmith_worker.gpus._usable_gpus", lambda: ["0", "1"])
        monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
        if allowed is not None:
            monkeypatch.setenv("CUDA_VISIBLE_DEVICES", allowed)
        return [slot.environment["CUDA_VISIBLE_DEVICES"] for slot in slots_for(1, option)[:-1]]

    return pinned


@pytest.mark.parametrize(
    ("option", "allowed", "expected"),
    [
        ("0", "4,5", ["4"]),
        ("1, 0,1", "4, 5", ["5", "4"]),
        ("all", "4,5,99", ["4", "5"]),
        ("none", "4,5", []),
        ("1,GPU-b", "GPU-a,GPU-b", ["GPU-b"]),
        ("1", None, ["1"]),
        ("all", None, ["0", "1"]),
        ("GPU-a", None, ["GPU-a"]),
    ],
)
def test_numbers_count_the_visible_gpus(pinned, option, allowed, expected):
    assert pinned(option, allowed) == expected


@pytest.mark.parametrize(
    ("option", "allowed"),
    [
        ("2", "4,5"),
        ("4", "4,5"),
        ("-1", "4,5"),
        ("GPU-a", "4,5"),
        ("0", ""),
        ("0", "-1"),
        ("1", "4,-1,5"),
        ("2", None),
        ("first", None),
    ],
)
def test_a_gpu_that_is_not_visible_is_refused_by_name(pinned, option, allowed):
    source = "TensorFlow" if allowed is None else "CUDA_VISIBLE_DEVICES"
    with pytest.raises(SetupError, match=f"--gpus names '{option}'.*{source}"):
        pinned(option, allowed)
