"""A leader and its helpers in one process, with a real broker between them."""

import json
import threading
import time
from collections import Counter
from concurrent.futures import CancelledError
from contextlib import ExitStack, closing, nullcontext
from functools import partial

import numpy as np
import pytest

from stepsmith.core.executor import Threads, give_up_if_answered
from stepsmith.jobs.local import Recorder
from stepsmith.jobs.parsing import parse_spec
from stepsmith.jobs.running import run_of
from stepsmith.training.ahead import Ahead, Request
from stepsmith.training.journal import Journal
from stepsmith_shared.doorbell import Doorbell
from stepsmith_shared.mail import LEADER, MOST_BYTES, Mail
from stepsmith_worker.team import demand, helper, leader
from stepsmith_worker.team.messages import packed, unpacked
from tests.support.service import strict_json
from tests.support.specs import few_shot, optimizer
from tests.support.waiting import wait_until

PHI = {"w": np.arange(3, dtype=np.float32)}
ITEMS = [{"index": index} for index in range(12)]
EXPECTED = [3.0 + index for index in range(12)]


def travelled(value):
    return unpacked(strict_json(json.dumps(packed(value))))


class Team:
    """`done` counts the items that each member began."""

    def __init__(self, stack, url):
        self._stack, self._url, self.done, self.wanted = stack, url, Counter(), []
        self.executor = Threads({"work": partial(self.work, LEADER)}, ["/CPU:0"])
        Doorbell(url).declare()
        self.leader = leader.Leader(self.mail(), self.executor, "same", (), self.wanted.append)
        stack.enter_context(self.leader.leading())
        self.seconds = 0.1

    def mail(self):
        mail = Mail(Doorbell(self._url), "job", 1)
        mail.trip_seconds = 0.005
        return mail

    def work(self, who, phi, index):
        self.done[who] += 1
        time.sleep(self.seconds)
        return phi["w"][:3].sum() + index

    def add(self, name, work=None, mail=None, machine="same"):
        work, gone = work or partial(self.work, name), threading.Event()
        member = helper.Helper(
            mail or self.mail(), name, lambda _, phi, item: work(phi, **item), 1, machine
        )
        lanes = self.executor.board.lanes
        threading.Thread(target=member.serve, args=[gone], daemon=True).start()
        self._stack.callback(gone.set)
        wait_until(lambda: self.executor.board.lanes > lanes)
        return gone

    def results(self, phi=PHI):
        return [float(each) for each in self.executor.map("work", phi, ITEMS)]


@pytest.fixture
def team(tmp_path, monkeypatch):
    monkeypatch.setattr(helper, "PRESENCE_SECONDS", 0.1)
    monkeypatch.setattr(leader, "_SILENCE_SECONDS", 2)
    with ExitStack() as stack:
        yield Team(stack, f"sqla+sqlite:///{tmp_path}/broker.db")


def test_a_value_keeps_its_bits_and_types_as_strict_json():
    array = np.array([[0.1, np.nan]], np.float16).T
    value = {"b": (array, np.bool_(True), 0.1), "a": [None, "x", 2, True, float("-inf")]}
    back = travelled(value)
    assert repr(back) == repr(value | {"b": (array, np.array(True), 0.1)})
    assert back["b"][0].tobytes() == array.tobytes()


def test_helpers_share_the_items_and_get_each_new_phi(team):
    team.add("one"), team.add("two")
    assert team.results() == EXPECTED
    assert team.results({"w": PHI["w"] + 1}) == [each + 3 for each in EXPECTED]
    assert team.done.keys() == {LEADER, "one", "two"}
    assert team.leader.answered > 0


@pytest.mark.parametrize("fault", ["dies", "hangs", "raises", "loses its answer", "answers twice"])
def test_a_helpers_fault_changes_no_result(team, fault, monkeypatch):
    mail, released = team.mail(), threading.Event()
    send, met = mail.send, []

    def work(phi, index):
        met.append(index)
        if fault == "raises":
            raise RuntimeError
        if fault == "dies":
            gone.set()
        if fault in ("dies", "hangs"):
            released.wait()
        return team.work("helper", phi, index)

    def send_badly(member, body):
        if json.loads(body)["kind"] == "answer" and fault == "answers twice":
            send(member, body)
        is_lost = json.loads(body)["kind"] == "answer" and fault == "loses its answer"
        return is_lost or send(member, body)

    if fault == "hangs":
        monkeypatch.setattr(leader, "_MOST_PATIENCE_SECONDS", 0.5)
    mail.send = send_badly
    gone = team.add("helper", work, mail)
    try:
        assert team.results() == EXPECTED
    finally:
        released.set()
    assert met
    assert (team.leader.answered > 0) == (fault == "answers twice")


def test_the_leader_gives_up_a_late_item_when_its_answer_comes(team, monkeypatch):
    monkeypatch.setattr(leader, "_MOST_PATIENCE_SECONDS", 0.1)
    lent, repeating, given_up = [], threading.Event(), threading.Event()

    def slowly(phi, index):
        lent.append(index)
        repeating.wait()
        return team.work("helper", phi, index)

    def at_home(phi, index):
        if index in lent[:1]:
            repeating.set()
            with pytest.raises(CancelledError):
                wait_until(give_up_if_answered)
            given_up.set()
        return team.work(LEADER, phi, index)

    team.executor.work["work"] = at_home
    team.add("helper", slowly)
    assert team.results() == EXPECTED
    wait_until(given_up.is_set)


def test_a_helper_that_missed_a_phi_does_not_use_the_one_before(team):
    team.add("helper")
    team.results()
    (member,), later = team.leader._members.values(), {"w": PHI["w"] + 1}
    team.leader._parcel = leader._Parcel(10**6, later, packed(later))
    member.phi_number = 10**6  # As if that order had been sent, and lost.
    assert team.results(later) == [each + 3 for each in EXPECTED]


def test_small_large_and_timed_items_stay_with_the_leader(team):
    team.seconds = 0
    team.results()
    team.add("helper", machine="other")
    team.results()
    assert team.done == {LEADER: 24}

    team.seconds, team.leader._timed_work = 0.1, ["work"]
    team.results()
    assert team.done == {LEADER: 36}

    team.leader._timed_work = []
    team.executor.work["large"] = team.executor.work["work"]
    large = {"w": np.arange(MOST_BYTES // 4, dtype=np.float32)}
    assert list(team.executor.map("large", large, ITEMS)) == EXPECTED
    assert team.done == {LEADER: 48}
    team.results()
    assert team.done["helper"] > 0


def test_work_for_helpers_alone_calls_for_them_at_once_and_is_shared_when_it_is_needed(team):
    request = Request("whose", "work", PHI, ITEMS, cost=1)

    def only_three(phi, index):
        if team.done["helper"] == 3:
            raise RuntimeError
        return team.work("helper", phi, index)

    with closing(Ahead(team.executor)) as ahead:
        ahead.begin([request], request.keys[:2], only_for_helpers=True)
        wait_until(lambda: team.wanted)
        assert team.results() == EXPECTED
        assert team.done == {LEADER: 12}

        team.add("helper", only_three)
        wait_until(lambda: any(x.rests_until for x in team.leader._members.values()))
        finished, progress = dict.fromkeys(request.keys[:2], "stored"), []
        journal = Journal(team.executor, ahead, finished, lambda done, left: progress.append(done))
        assert list(finished) == request.keys[:5]
        assert journal.run(*request) == ["stored", "stored", *EXPECTED[2:]]
    assert progress == pytest.approx([n / 12 for n in range(6, 13)])
    assert team.done == {LEADER: 12 + 7, "helper": 3}
    assert team.executor.board.batches == []


def test_helpers_are_wanted_only_while_there_is_lasting_work_for_them():
    board = Threads({}, ["/CPU:0"]).board
    need = demand.Demand(board, trip_seconds=0.01)
    batch = board.post("work", {}, ITEMS[:1] * (4 * board.lanes + 1))
    assert not any(need.look() for _ in range(20))  # The first item may be compiling.
    board.settle(board.take(), None, seconds=5)
    looks = [need.look() for _ in range(20)]
    assert (looks[0], looks[-1]) == (0, 3)
    for _ in range(2):
        board.settle(board.take(), None, seconds=0.001)
    assert not need.pays(batch)
    looks = [need.look() for _ in range(500)]
    assert (looks[0], looks[-1]) == (3, 0)


TINY = {"steps": 2, "meta_batch": 2, "validation_tasks": 2}
TESTS = {"tasks": 2, "tuning_tasks": 1}
SPECS = {
    "few_shot": few_shot(outer=TINY, evaluation=TESTS | {"baselines": ["adam_finetune"]}),
    "es": optimizer(
        outer=TINY, method={"kind": "adam"}, evaluation=TESTS | {"baselines": ["adam", "untrained"]}
    ),
    "pes": optimizer(
        outer=TINY, method={"kind": "adam"}, estimator={"kind": "pes", "truncation": 2}
    ),
    "table": {
        "task": {"kind": "table", "dataset": "stores", "target": "sales", "group": "store"},
        "method": {"inner_steps": 1},
        "outer": TINY,
        "evaluation": TESTS | {"baselines": ["pooled", "support_mean"]},
    },
}


@pytest.mark.slow
@pytest.mark.parametrize("kind", SPECS)
def test_every_item_gives_the_same_bits_in_another_run_of_the_spec(kind, without_xla):
    spec, outcomes = parse_spec(SPECS[kind]), []
    other = run_of(spec.model_copy(update={"workers": 2}))

    def elsewhere(name, phi, /, **item):
        return travelled(other.do(name, travelled(phi), travelled(item)))

    for travels in (False, True):
        run = run_of(spec.model_copy(update={"workers": 1 + travels}), recorder := Recorder())
        if travels:
            run.executor.work = {name: partial(elsewhere, name) for name in run.executor.work}
        with run.evaluating_ahead(None) if travels else nullcontext():
            result = run.evaluate(run.train())
        scores = [each.mean for each in (result.learned, *result.baselines)]
        outcomes.append((recorder.weights.to_bytes(), recorder.curves, scores))
    assert outcomes[0] == outcomes[1]
