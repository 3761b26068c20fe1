"""The training process: `python -m stepsmith_worker.child JOB ATTEMPT`.

TensorFlow lives only here, so it is never forked, its memory goes back, and a crash takes one job.
"""

import logging
import os
import signal
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import NoReturn

from stepsmith.core.loading import load_tensorflow
from stepsmith.errors import StepsmithError
from stepsmith_shared.errors import LeaseLostError
from stepsmith_shared.lifeline import when_asked_to_stop
from stepsmith_worker.memory import volunteer_for_the_oom_killer
from stepsmith_worker.niceness import give_way_to_other_programs
from stepsmith_worker.outcome import STOP_SECONDS, Outcome

log = logging.getLogger("stepsmith")


def main(job_id: str, attempt: int) -> NoReturn:
    messages = os.dup(1)
    os.dup2(2, 1)  # whatever a library prints belongs in the log
    logging.basicConfig(format="%(message)s")
    log.setLevel(logging.INFO)
    stopping, ways_to_save = threading.Event(), list[Callable[[], None]]()
    volunteer_for_the_oom_killer()
    give_way_to_other_programs()

    def send(line: str) -> None:
        with (
            suppress(BrokenPipeError),
            open(messages, "w", encoding="utf-8", closefd=False) as pipe,
        ):
            pipe.write(line + "\n")

    def end(outcome: Outcome) -> NoReturn:
        send(outcome.model_dump_json())
        os._exit(0)  # all is saved, and TensorFlow takes a second to tear down

    def stop() -> None:
        stopping.set()
        for save in ways_to_save:
            # For when the supervisor is dead, and saving hangs.
            threading.Timer(STOP_SECONDS + 1, end, [Outcome(kind="stopped")]).start()
            time.sleep(STOP_SECONDS / 2)  # training ends the process before, unless a step is long
            with suppress(StepsmithError):
                save()
        end(Outcome(kind="stopped"))

    when_asked_to_stop(stop)
    # A service manager signals every process at once.
    signal.signal(signal.SIGTERM, lambda *_: stopping.set())
    try:
        load_tensorflow()
        from stepsmith_worker.training import train_job

        end(train_job(job_id, attempt, send, ways_to_save.append, stopping))
    except LeaseLostError:
        end(Outcome(kind="stopped"))
    except StepsmithError as error:
        end(Outcome(kind="failed", code=error.code, text=str(error)))
    except Exception as error:
        log.exception("The training process crashed")
        reason = f"{type(error).__name__}: {error}".strip().partition("\n")[0]
        end(Outcome(kind="crashed", code="crashed", text=f"training raised {reason[:500]}"))


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
