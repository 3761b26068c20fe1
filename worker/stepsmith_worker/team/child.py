"""A helper's process: `python -m stepsmith_worker.team.child JOB ATTEMPT WORKER`.

It holds the job's data and compiled programs, and nothing that needs saving.
"""

import os
import sys
import threading

from stepsmith.core.loading import load_tensorflow
from stepsmith_shared.database import Database
from stepsmith_shared.doorbell import Doorbell
from stepsmith_shared.jobs import get_job
from stepsmith_shared.lifeline import when_asked_to_stop
from stepsmith_shared.mail import Mail
from stepsmith_shared.settings import read_settings
from stepsmith_shared.storage import storage_at
from stepsmith_worker.memory import volunteer_for_the_oom_killer
from stepsmith_worker.niceness import give_way_to_other_programs


def main(job_id: str, attempt: int, worker_id: str) -> None:
    volunteer_for_the_oom_killer(is_helper=True)
    give_way_to_other_programs()
    when_asked_to_stop(lambda: os._exit(0))
    load_tensorflow()
    from stepsmith_worker.job_run import run_for
    from stepsmith_worker.team.helper import Helper
    from stepsmith_worker.team.machine import this_machine

    settings = read_settings()
    database = Database(settings.database_url)
    with database.read() as connection:
        job = get_job(connection, job_id)
    run = run_for(job, database, storage_at(settings.storage_url), settings)
    mail = Mail(Doorbell(settings.broker_url), job_id, attempt)
    name, lanes = f"{worker_id}-{os.getpid()}", run.executor.board.own_lanes
    Helper(mail, name, run.do, lanes, this_machine()).serve(threading.Event())


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), sys.argv[3])
