"""A backbone's features are computed once, and kept in the home."""

import os
import shutil
import stat
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from types import SimpleNamespace

import numpy as np
import pytest

from stepsmith.backbones import features, ledger
from stepsmith.backbones.dinov2 import extractor
from stepsmith.backbones.features import lanes_for
from stepsmith.backbones.ledger import Ledger
from stepsmith.data.images.catalog import STANDARD
from stepsmith.formats.feature_file import CLAIM, MOST_IMAGES
from stepsmith.resources import feature_store
from stepsmith.resources.base import Resources
from stepsmith.resources.feature_store import FeaturesInHome
from stepsmith.resources.local import LocalResources
from stepsmith.spec.backbones import BACKBONES
from stepsmith.training.observer import Stopped
from tests.support.features import BACKBONE, TINY, Asker, keys_of, photographs
from tests.support.images import written
from tests.support.waiting import wait_until

pytestmark = pytest.mark.usefixtures("real_backbone")


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("STEPSMITH_HOME", str(tmp_path / "home"))
    return tmp_path / "home" / "features"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Its resources, its name and its keys."""
    name = str(written(tmp_path_factory.mktemp("photographs"), photographs(96)))
    with LocalResources() as resources:
        yield resources, name, keys_of(resources, name)


def test_they_are_computed_once_and_have_the_same_bits_when_read(folder, cache, monkeypatch):
    resources, name, keys = folder
    first = Asker(resources, name)
    some, none, again = first.of(keys[:30], [], [keys[7], keys[2], keys[7]])
    assert sorted(first.computed) == keys[:30]
    direct = extractor(BACKBONE, 28)(resources.pictures(name, STANDARD, keys[:8], TINY))
    assert some[:8].tobytes() == direct.astype(np.float16).tobytes()
    assert (none.shape, again.tobytes()) == ((0, *some.shape[1:]), some[[7, 2, 7]].tobytes())
    shares, times = zip(*first.progress, strict=True)
    assert (shares[0], shares[-1], times[0], times[-1]) == (0, 1, None, 0)
    assert list(shares) == sorted(shares)
    assert any(times)
    assert stat.S_IMODE(cache.stat().st_mode) == 0o700

    (more := Asker(resources, name)).of(keys[20:34])
    assert (sorted(more.computed), more.progress[0][0]) == (keys[30:34], 10 / 14)
    for needs_the_file in ("fetch", "extractor"):
        monkeypatch.delattr(features, needs_the_file)
    (read,) = (last := Asker(resources, name)).of(keys[:30])
    assert (read.tobytes(), last.computed, last.progress) == (some.tobytes(), [], [])


def test_a_folder_that_has_moved_and_grown_reuses_them(tmp_path):
    counts = []
    for place, images in [("here", 18), ("there", 21)]:
        name = str(written(tmp_path / place, photographs(images, classes=3)))
        with LocalResources() as resources:
            (asker := Asker(resources, name)).of(keys_of(resources, name))
        counts.append(len(asker.computed))
        shutil.rmtree(name)
    assert counts == [18, 3]


def test_another_side_backbone_or_method_has_features_of_its_own(folder, monkeypatch):
    resources, name, keys = folder

    def are_kept(**changes):
        with suppress(Stopped):
            return Asker(resources, name, TINY.model_copy(update=changes)).of(keys[:1])

    def stop(*_):
        raise Stopped

    assert are_kept()
    monkeypatch.setattr(features, "fetch", stop)
    assert are_kept(invert=True)
    assert not are_kept(height=14, width=14)
    backbone = BACKBONES[BACKBONE]
    for change in ({"sha256": "0" * 64}, {"depth": 9}):
        monkeypatch.setitem(BACKBONES, BACKBONE, backbone._replace(**change))
        assert not are_kept()
    monkeypatch.setitem(BACKBONES, BACKBONE, backbone)
    monkeypatch.setattr(features, "METHOD_VERSION", 0)
    assert not are_kept()


@pytest.mark.parametrize(
    "damage",
    [lambda x: x[:-1], lambda x: b"", lambda x: x[:-9] + bytes([x[-9] ^ 1]) + x[-8:]],
    ids=["cut", "empty", "one bit"],
)
def test_a_damaged_file_is_computed_again(folder, cache, damage):
    resources, name, keys = folder
    Asker(resources, name).of(keys[:2])
    (file,) = cache.rglob("*.safetensors")
    (before,) = Asker(resources, name).of(keys[:4])
    file.write_bytes(damage(file.read_bytes()))
    for expected in (keys[:2], []):
        (after,) = (asker := Asker(resources, name)).of(keys[:4])
        assert (asker.computed, after.tobytes()) == (expected, before.tobytes())


def test_a_stop_keeps_all_that_was_finished(folder, cache):
    resources, name, keys = folder

    def stop_after_a_few():
        if first.computed:
            raise Stopped

    with pytest.raises(Stopped):
        (first := Asker(resources, name, before_each=stop_after_a_few)).of(keys)
    assert not list(cache.rglob(f"*{CLAIM}"))
    (second := Asker(resources, name)).of(first.computed)
    assert len(second.computed) < len(first.computed) < len(keys)


def test_jobs_that_run_at_once_divide_the_work_and_wait_for_a_recent_claim(monkeypatch):
    seconds, keys = 0, [f"image {n}" for n in range(4 * MOST_IMAGES)]
    monkeypatch.setattr(ledger, "time", SimpleNamespace(monotonic=lambda: seconds))
    first, second = (Ledger(FeaturesInHome("shared"), keys) for _ in range(2))
    with first.batch() as a, second.batch() as b, first.batch() as c:
        seconds += 5
        for job, batch in [(first, a), (second, b), (first, c)]:
            job.add(dict.fromkeys(batch, np.ones(2, np.float16)))
    with first.batch() as d:
        assert sorted(a + b + c + d) == sorted(keys)
        for pause, expected in [(0, []), (9, []), (2, d)]:
            seconds += pause
            with second.batch() as taken:
                assert taken == expected
    assert set(second.found) == {*a, *b, *c}


def test_a_frozen_job_holds_up_no_other_and_then_reads_what_that_computed(folder, cache):
    resources, name, keys = folder
    thaw, cores = threading.Event(), resources.cores

    class Frozen(Asker):
        def map(self, work, phi, items):  # It leaves the shared pool's threads to the other job.
            thaw.wait()
            return (self.compute(phi, **item) for item in items)

    frozen, other = Frozen(resources, name), Asker(resources, name)
    with ThreadPoolExecutor(1) as pool:
        try:
            late = pool.submit(frozen.of, keys)
            wait_until(lambda: len(list(cache.rglob(f"*{CLAIM}"))) == lanes_for(cores))
            (early,) = other.of(keys)
            assert not list(cache.rglob(f"*{CLAIM}"))
        finally:
            thaw.set()
    assert late.result()[0].tobytes() == early.tobytes()
    assert len(frozen.computed) == lanes_for(cores) * MOST_IMAGES < len(other.computed)
    assert not {*frozen.computed} & {*other.computed[:MOST_IMAGES]}


def test_the_cache_is_bounded_and_what_was_used_longest_ago_goes_first(cache, monkeypatch):
    monkeypatch.setattr(feature_store, "HOME_LIMIT_BYTES", 1000)
    store = FeaturesInHome("a/own")
    for age in range(10):
        store.write(f"{age}.safetensors", bytes(100))
        os.utime(cache / f"a/own/{age}.safetensors", (100 - age, 100 - age))
    assert store.read("9.safetensors") == bytes(100)
    other = FeaturesInHome("b/own")
    for number in range(3):
        other.write(f"{number}.safetensors", bytes(100))
    assert sorted(name[0] for name in store.names()) == list("0123459")
    assert len(other.names()) == 3


def test_a_run_goes_on_where_nothing_can_be_kept(cache, caplog):
    cache.parent.mkdir()
    cache.write_text("in the way")
    keys = keys_of(resources := Resources(), "digits")[:2]
    (found,) = Asker(resources, "digits").of(keys)
    assert np.abs(found).max(axis=(1, 2)).all()
    assert caplog.text.count("The features cannot be kept for later runs") == 1
