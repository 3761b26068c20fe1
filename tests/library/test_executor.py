import threading

from stepsmith.core.executor import Threads


def test_a_result_comes_while_later_work_is_unfinished():
    first_has_come = threading.Event()

    def work(phi, index):
        return index == 0 or first_has_come.wait(10)

    results = Threads({"work": work}, "/CPU:0").map("work", {}, [{"index": 0}, {"index": 1}])
    assert next(results)
    first_has_come.set()
    assert list(results) == [True]
