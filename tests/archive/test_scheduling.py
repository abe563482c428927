import threading

from geoweed import scheduling
from geoweed.errors import StorageError
from geoweed.scheduling import Step, open_pool, run_flow, run_flows, single


def test_a_serial_step_does_not_idle_the_other_workers():
    other_ran = threading.Event()
    flows = [("slow", single("", lambda: other_ran.wait(10))), ("other", single("", other_ran.set))]
    with open_pool(2) as pool:
        assert dict(run_flows(flows, pool)) == {"slow": True, "other": None}


def test_only_a_few_tasks_exist_at_a_time():
    made = []

    def endless():
        yield Step("", (made.append(number) or (lambda: 1 / 0) for number in range(10**9)), 10**9)

    with open_pool(2) as pool:
        ((_, outcome),) = run_flows([(0, endless())], pool)
    assert isinstance(outcome, ZeroDivisionError) and len(made) <= 3


def test_passing_storage_errors_are_retried(monkeypatch):
    monkeypatch.setattr(scheduling, "RETRY_WAITS_S", (0, 0, 0))
    tries = []

    def flaky():
        tries.append(1)
        if len(tries) < 3:
            raise StorageError("away")
        return "done"

    assert run_flow(single("", flaky)) == "done"
