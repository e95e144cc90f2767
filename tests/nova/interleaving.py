"""Running several actors one step at a time, in an order that a seed decides.

Each actor has a clock of its own, and the one whose clock is furthest behind runs next. A step ends
at each call to placement, each question to a database and each pause.
"""

import concurrent.futures
import random
import threading
import types

from nova.scheduler.client import report

from accel_sched.engine import verification
from accel_sched.fpga import marking
from accel_sched.nova import cells, rows

# A step takes one of these many seconds. The longest lets a racer run from its read to its claim.
STEP_SECONDS = (0.001, 0.001, 0.005, 0.02, 0.08)


class Interleaving:
    def __init__(self, monkeypatch, chance):
        self._chance = chance
        self._clocks = {}
        self._turn = threading.Condition()
        self._actor = threading.local()
        client = report.SchedulerReportClient
        for owner, name in (
            (client, "get"),
            (client, "put"),
            (cells.Cells, "ask"),
            (rows, "_ask_api"),
        ):
            monkeypatch.setattr(owner, name, self._stepping(getattr(owner, name)))
        clock = types.SimpleNamespace(sleep=self.step, monotonic=self._now)
        monkeypatch.setattr(verification, "time", clock)
        monkeypatch.setattr(marking, "time", clock)
        random.seed(chance.random())  # The scheduler draws its pauses and its lots from this.

    def run(self, *actors):
        """Return what each actor returns."""
        self._clocks = {number: self._chance.choice(STEP_SECONDS) for number in range(len(actors))}
        with concurrent.futures.ThreadPoolExecutor(len(actors)) as threads:
            return list(threads.map(self._play, range(len(actors)), actors))

    def step(self, seconds=None):
        """Let the others catch up. Outside an actor this does nothing."""
        if (number := getattr(self._actor, "number", None)) is not None:
            with self._turn:
                self._clocks[number] += seconds or self._chance.choice(STEP_SECONDS)
                self._await_turn(number)

    def _now(self):
        return self._clocks[self._actor.number]

    def _play(self, number, actor):
        self._actor.number = number
        with self._turn:
            self._await_turn(number)
        try:
            return actor()
        finally:
            with self._turn:
                del self._clocks[number]
                self._turn.notify_all()

    def _await_turn(self, number):
        self._turn.notify_all()
        assert self._turn.wait_for(lambda: min(self._clocks, key=self._clocks.get) == number, 300)

    def _stepping(self, method):
        def stepping(*args, **kwargs):
            self.step()
            return method(*args, **kwargs)

        return stepping
