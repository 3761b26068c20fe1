import numpy as np
import pytest

from stepsmith.formats.checkpoint import TrainingState
from stepsmith_shared.errors import StorageError
from stepsmith_worker.training import last_checkpoint
from tests.support.store import begin_attempt, submit


@pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
def test_a_missing_checkpoint_gives_way_to_the_previous_and_none_is_an_error(backend):
    submit(backend)
    attempt = begin_attempt(backend)
    assert last_checkpoint(attempt) == (None, None)
    for step in (1, 2):
        attempt.save(step, TrainingState(step, {"w": np.ones(1)}, {}).to_bytes(), b"weights")
    newest, previous = attempt.job.checkpoint_paths
    backend.storage.remove([newest])
    assert last_checkpoint(attempt)[0].step == 1
    backend.storage.write(previous, b"damaged")
    with pytest.raises(StorageError, match="no checkpoint of this job can be read"):
        last_checkpoint(attempt)
