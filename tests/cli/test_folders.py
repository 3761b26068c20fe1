"""The answer to "one class or two?" reaches the reader from every command that takes images."""

import pytest

import stepsmith
from stepsmith import Client
from stepsmith.data.ingest.layout import AmbiguousLayoutError
from stepsmith.errors import ServiceError, SpecError
from stepsmith_cli import local_commands, remote_commands
from tests.released.recipes import RELEASE
from tests.support.images import class_files, written


@pytest.fixture
def days(tmp_path):
    files = class_files("ab", 4, "day0/") | class_files("ab", 4, "day1/", first=4)
    return written(tmp_path / "days", files)


@pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
def test_an_upload_says_which_reading_is_meant(http, days, monkeypatch):
    monkeypatch.setenv("STEPSMITH_URL", str(http.base_url))
    with pytest.raises(ServiceError, match="one class or two"):
        remote_commands.upload(days)
    for folders in ("merge", "separate"):
        remote_commands.upload(days, name=folders, folders=folders)
    with Client() as client:
        classes = {
            each["name"]: each["classes"] for each in client.datasets() if each["kind"] == "images"
        }
    assert (classes["merge"], classes["separate"]) == (2, 4)


def test_a_local_job_says_so_too(days, tmp_path):
    # Too many ways end the job early, with a count of the classes that were read.
    spec = {"task": {"kind": "few_shot", "dataset": str(days), "ways": 9}}
    with pytest.raises(SpecError, match="one class or two"):
        stepsmith.train(spec)
    with pytest.raises(SpecError, match="has 2 classes"):
        stepsmith.train(spec, folders="merge")
    with pytest.raises(SpecError, match="has 4 classes"):
        local_commands.train(
            tmp_path / "phi", str(days), changes=["task.ways=9"], folders="separate"
        )


def test_a_support_folder_says_so_too(days, capsys):
    arguments = RELEASE / "few-shot-conv4.safetensors", days, [days / "day0/a/0.png"]
    with pytest.raises(AmbiguousLayoutError):
        local_commands.predict(*arguments)
    local_commands.predict(*arguments, folders="merge")
    assert sorted(capsys.readouterr().out.split("\t")[1::2]) == ["a", "b"]
