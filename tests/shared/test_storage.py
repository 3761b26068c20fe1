import io

import pytest

from stepsmith.data.tables.reading import read_table
from stepsmith.data.tables.table_file import read_stored, write_table
from stepsmith_shared import leftovers, transitions
from stepsmith_shared.errors import MissingFileError, SetupError, StorageError
from stepsmith_shared.storage import storage_at
from tests.support import servers
from tests.support.store import begin_attempt, change, current, submit


@pytest.fixture(params=["folder", "s3"])
def storage(request, tmp_path):
    is_folder = request.param == "folder"
    return storage_at(
        f"{tmp_path}/files" if is_folder else request.getfixturevalue("s3").new_bucket()
    )


def test_files_are_written_read_listed_and_removed(storage):
    large = bytes(range(256)) * 80_000  # more than one part of an upload
    storage.check()
    for path, content in {
        "a/1/x": b"small",
        "a/2/y": io.BytesIO(large),
        "ab/z": io.BytesIO(b"z"),
    }.items():
        storage.write(path, content)
    assert (storage.read("a/1/x"), storage.read("a/2/y"), storage.read("ab/z")) == (
        b"small",
        large,
        b"z",
    )
    with storage.open("a/2/y") as file:
        file.seek(-2, io.SEEK_END)
        assert file.read() == b"\xfe\xff"
    assert sorted(storage.files_in("a")) == ["a/1/x", "a/2/y"]
    storage.remove(["a", "never"])
    assert (storage.files_in("a"), storage.files_in("ab")) == ([], ["ab/z"])
    with pytest.raises(MissingFileError, match="could not read a/1/x"):
        storage.read("a/1/x")


@pytest.mark.parametrize("good_bytes", [10, 20 * 2**20])
def test_a_write_that_fails_leaves_the_file_as_it_was(storage, good_bytes):
    class Failing(io.BytesIO):
        def read(self, size=-1):
            if not (chunk := super().read(size)):
                raise OSError(5, "Input/output error")
            return chunk

    storage.write("a/x", b"before")
    with pytest.raises(StorageError, match="could not write a/x: Input/output error"):
        storage.write("a/x", Failing(bytes(good_bytes)))
    assert (storage.files_in("a"), storage.read("a/x")) == (["a/x"], b"before")


def test_one_column_of_a_stored_table_is_loaded(storage):
    write_table(read_table({"a": [1, 2], "b": ["x", None]}), file := io.BytesIO())
    storage.write("table", file.getvalue())
    with storage.open("table") as stored:
        assert read_stored(stored, ["b"]).columns["b"].codes.tolist() == [0, -1]


def test_a_bucket_that_is_missing_or_away_is_an_error_without_the_secret(s3):
    for url in (s3.url_of("missing"), servers.S3().url_of("away")):
        with pytest.raises(StorageError, match="could not open the bucket") as caught:
            storage_at(url).check()
        assert "s3-secret" not in str(caught.value)


@pytest.mark.parametrize("url", ["ftp://x/secret", "s3://key:se/cret@bucket", "s3://b?secret=1"])
def test_a_url_that_is_not_understood_is_refused_without_repeating_it(url):
    with pytest.raises(SetupError, match="STEPSMITH_STORAGE_URL should") as caught:
        storage_at(url)
    assert url not in str(caught.value)


def test_cleaning_takes_only_what_this_database_let_go(backend, monkeypatch):
    monkeypatch.setattr(leftovers, "DELAY_SECONDS", -1)
    storage, job = backend.storage, submit(backend)
    first = begin_attempt(backend)
    first.save(1, b"checkpoint", b"weights")
    change(backend, transitions.crash, first.job, "crashed", "it was killed", 3)
    begin_attempt(backend, from_step=1)
    kept = {f"jobs/{job.id}/2/being-written", "jobs/0ther/1/x", "datasets/0ther/images"}
    for path in [*kept, f"jobs/{job.id}/1/.half.partial", "datasets/abandoned/images"]:
        storage.write(path, b"")
    change(backend, leftovers.note_leftovers, "datasets/abandoned")
    leftovers.clean_what_is_due(backend.database, storage)
    used = {*current(backend, job).checkpoint_paths, first.job.weights_path}
    assert {*storage.files_in("jobs"), *storage.files_in("datasets")} == kept | used
