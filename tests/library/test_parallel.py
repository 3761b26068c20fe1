import threading

from stepsmith.parallel import on_all_cores


def test_a_result_comes_while_later_work_is_unfinished():
    first_has_come = threading.Event()

    def work(index):
        return index == 0 or first_has_come.wait(10)

    results = iter(on_all_cores(work, range(2), "/CPU:0"))
    assert next(results)
    first_has_come.set()
    assert list(results) == [True]
