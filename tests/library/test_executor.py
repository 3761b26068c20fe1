import os
import subprocess
import sys
import threading
from contextlib import closing
from types import SimpleNamespace

import pytest

from stepsmith.core import board as board_module
from stepsmith.core.board import Board
from stepsmith.core.executor import Threads
from stepsmith.core.runtime import compiled, tf
from stepsmith.training.ahead import Ahead, Request
from stepsmith.training.journal import Journal

ON_TWO_DEVICES = """
from stepsmith.core.runtime import tf
(cpu,) = tf.config.list_physical_devices("CPU")
tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
from stepsmith.jobs.parsing import parse_spec
from stepsmith.jobs.running import run_of
from tests.support.specs import few_shot

def trained(workers):
    run = run_of(parse_spec(few_shot(workers=workers, device="cpu", outer={"meta_batch": 4})))
    estimate, devices = run.executor.work["estimate"], set()

    def watched(phi, **item):
        found = estimate(phi, **item)
        devices.add(found[0].objective.device[-5:])
        return found

    run.executor.work["estimate"] = watched
    return run.weights(run.train()).to_bytes(), sorted(devices)

(alone, one), (shared, two) = trained(1), trained(3)
print(alone == shared, one, two)
"""


def items(count):
    return [{"index": index} for index in range(count)]


def test_a_result_comes_while_later_work_is_unfinished():
    first_has_come = threading.Event()

    def work(phi, index):
        return index == 0 or first_has_come.wait(10)

    results = Threads({"work": work}, ["/CPU:0"]).map("work", {}, items(2))
    assert next(results)
    first_has_come.set()
    assert list(results) == [True]


def test_an_error_reaches_the_caller_and_leaves_nothing_on_the_board():
    executor = Threads({"work": lambda phi, index: 1 / (index - 1)}, ["/CPU:0"])
    results = executor.map("work", {}, items(3))
    assert next(results) == -1
    with pytest.raises(ZeroDivisionError):
        next(results)
    assert executor.board.batches == []


def test_items_that_took_longest_before_are_taken_first():
    board, seconds, orders = Board(lanes=2), [1, 3, 2, 9], []
    for _ in range(4):
        batch = board.post("work", {}, items(4), longest_first=True)
        tickets = list(iter(board.take, None))
        orders.append([each.item["index"] for each in tickets])
        for each in tickets:
            board.settle(each, None, seconds[each.item["index"]])
        board.withdraw(batch)
    assert (orders[0], orders[-1]) == ([0, 1, 2, 3], [3, 1, 2, 0])


def test_a_large_graph_gets_no_temporary_variable_for_threads_to_collide_on():
    from tensorflow.python.eager import context

    def operations_of_a_large_sum(phi):
        context.enable_graph_collection()
        try:
            compiled(lambda x: tf.add_n([x * n for n in range(2, 10)]))(tf.ones([2**24]))
            graphs = context.export_run_metadata().function_graphs
        finally:
            context.disable_graph_collection()
        return {node.op for each in graphs for node in each.post_optimization_graph.node}

    executor = Threads({"sum": operations_of_a_large_sum}, ["/CPU:0"])
    assert "TemporaryVariable" not in executor.do("sum", {}, {})
    assert "TemporaryVariable" in operations_of_a_large_sum({})


def test_a_late_item_is_repeated_only_after_those_of_later_batches():
    board = Board(lanes=1)
    board.post("first", {}, items(2))
    late, lost = board.take("helper"), board.take("helper")
    (later,) = board.post("second", {}, items(1)).tickets
    board.give_back(lost, is_lost=True)
    board.give_back(late, is_lost=False)
    assert list(iter(board.take, None)) == [lost, later, late]


def test_a_late_item_that_is_then_lost_gets_its_place_back():
    board = Board(lanes=1)
    board.post("first", {}, items(1))
    ticket = board.take("helper")
    (later,) = board.post("second", {}, items(1)).tickets
    board.give_back(ticket, is_lost=False)
    board.give_back(ticket, is_lost=True)
    assert list(iter(board.take, None)) == [ticket, later]


def test_items_that_finish_while_another_is_awaited_are_reported_and_kept():
    finished, progress, others_are_kept = {}, [], threading.Event()

    def on_progress(done, seconds_left):
        progress.append(done)
        if len(finished) == 3:
            others_are_kept.set()

    work = {
        "early": lambda phi, index: index,
        "awaited": lambda phi, index: others_are_kept.wait(9),
    }
    executor = Threads(work, ["/CPU:0"])
    early, awaited = (
        Request("a", "early", {}, items(3), 3),
        Request("a", "awaited", {}, items(1), 1),
    )
    with closing(Ahead(executor)) as ahead:
        journal = Journal(executor, ahead, finished, on_progress)
        journal.expect(4)
        journal.begin([early, awaited])
        assert journal.run(*awaited) == [True]
        assert journal.run(*early) == [0, 1, 2]
    assert progress == [0.25, 0.5, 0.75, 1]


@pytest.mark.slow
def test_a_local_run_spreads_over_as_many_devices_as_its_workers_with_the_same_phi():
    printed = subprocess.check_output([sys.executable, "-c", ON_TWO_DEVICES], env=os.environ)
    assert printed.decode().strip() == "True ['CPU:0'] ['CPU:0', 'CPU:1']"


def test_an_item_is_left_to_whoever_compiled_it_until_waiting_has_cost_as_much(monkeypatch):
    clock, board = SimpleNamespace(now=1.0), Board(2, lambda name, item: "one program")
    monkeypatch.setattr(board_module, "time", SimpleNamespace(monotonic=lambda: clock.now))
    board.post("work", {}, items(9))
    board.settle(board.take("first"), None, seconds=10)
    spared = 0
    while not board.take("second"):
        spared, clock.now = spared + 1, clock.now + 2
        board.settle(board.take("first"), None, seconds=2)
    assert spared == 3  # Those three lost 2 s each, and the next has waited for 6 s.
    assert board.take("third") is None
    board.forget("first"), board.forget("second")
    assert board.take("third")
