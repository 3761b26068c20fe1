"""The parts of a run, for tests that look inside one."""

from stepsmith.jobs.running import run_of


def family_for(spec, resources=None):
    return run_of(spec, resources=resources).study.family


def trainer_for(spec):
    return run_of(spec).trainer
