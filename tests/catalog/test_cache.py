import os
import threading

import pytest
from keystoneauth1 import adapter, exceptions, plugin, session

from accel_sched.clients import cyborg
from accel_sched.clients.rest import Service
from accel_sched.errors import NoSuchService
from accel_sched.fpga.catalog import cache
from accel_sched.fpga.catalog.cache import Health
from tests.catalog.helpers import eventually, soon, warnings


def new_cache(fetch, interval=3600):
    return cache.Cache(fetch, Health("the service"), interval)


def test_changes_and_deletions_arrive_in_the_background():
    truth = {"key": "old"}
    cached = new_cache(truth.get, interval=0.01)
    assert cached.get("key", soon()) == "old"
    truth["key"] = "new"
    assert eventually(lambda: cached.peek("key") == "new")
    truth.clear()
    assert eventually(lambda: cached.peek("key") is None)


def test_a_service_that_leaves_the_service_catalog_is_an_outage(caplog):
    answers = ["known"]

    def fetch(_):
        if not answers:
            raise NoSuchService("it is gone")
        return answers.pop()

    cached = new_cache(fetch)
    cached.get("key", soon())
    cached.refresh()
    assert cached.peek("key") == "known"
    assert len(warnings(caplog)) == 1


def test_a_forked_worker_refreshes_too():
    cached = new_cache(lambda _: os.getpid(), interval=0.01)
    cached.get("key", soon())
    child = os.fork()
    if not child:
        os._exit(0 if eventually(lambda: cached.get("key", soon()) == os.getpid()) else 1)
    assert os.waitpid(child, 0)[1] == 0


@pytest.mark.parametrize(
    ("memory", "again", "lookups"), [(60, True, 1), (-1, True, 2), (-1, False, 1)]
)
def test_a_miss_is_remembered_for_a_while(monkeypatch, memory, again, lookups):
    monkeypatch.setattr(cache, "MISS_MEMORY", memory)
    asked = []
    cached = new_cache(asked.append)
    assert [cached.look_up("key", "question", soon(), again) for _ in "12"] == [True, True]
    assert len(asked) == lookups


def test_a_hanging_service_is_not_waited_for_and_collects_few_threads():
    released, asked = threading.Event(), []
    cached = new_cache(lambda key: asked.append(key) or (released.wait() and "late"))
    assert not any(cached.get(str(n), deadline=0) for n in range(cache.MAX_LOOKUPS * 2))
    released.set()
    assert eventually(lambda: cached.peek("0") == "late" and len(asked) == cache.MAX_LOOKUPS)


def test_memory_is_bounded(monkeypatch):
    monkeypatch.setattr(cache, "MAX_ENTRIES", 4)
    cached = new_cache(str.upper)
    assert "".join(cached.get(key, soon()) for key in "abcdef") == "ABCDEF"
    assert [cached.peek(key) for key in "abcdef"] == [None, None, *"CDEF"]
    assert len(cached._asked) == 4


def test_each_outage_warns_once(caplog):
    answers = iter([KeyError, KeyError, None, KeyError])

    def fetch(_):
        if error := next(answers):
            raise error

    cached = new_cache(fetch)
    assert [cached.look_up(key, key, soon()) for key in "abcd"] == [False, False, True, False]
    assert len(warnings(caplog)) == 2


def test_a_cloud_without_the_service_is_no_outage(caplog):
    class EmptyCatalog(plugin.BaseAuthPlugin):
        def get_endpoint(self, *_, **__):
            raise exceptions.EndpointNotFound

    service = Service("Cyborg", adapter.Adapter(session.Session(EmptyCatalog())), "/v2")
    cached = new_cache(lambda name: cyborg.fetch_profile(service, name))
    assert cached.look_up("profile", "profile", soon())
    assert warnings(caplog) == []


def test_a_fresh_read_neither_joins_an_earlier_call_nor_is_undone_by_it():
    begun, released = threading.Event(), threading.Event()

    def fetch(_):
        if begun.is_set():
            return "new"
        begun.set()
        released.wait()
        return "old"

    cached = new_cache(fetch)
    earlier = threading.Thread(target=cached.load, args=["key"])
    earlier.start()
    begun.wait()
    assert cached.get_fresh("key", soon()) == "new"
    released.set()
    earlier.join()
    assert cached.peek("key") == "new"


def test_a_call_that_cannot_be_ended_is_left_behind(monkeypatch, caplog):
    monkeypatch.setattr(cache, "MAX_LOOKUP_TIME", 0.05)
    released = threading.Event()
    answers = [lambda: "found", released.wait]
    cached = new_cache(lambda _: answers.pop()())
    assert not cached.look_up("key", "first", soon())
    assert "no answer in 0.05 seconds" in warnings(caplog)[0]
    monkeypatch.undo()
    assert cached.look_up("key", "second", soon())
    released.set()
    assert cached.peek("key") == "found"


def test_a_stuck_lookup_holds_up_no_request_that_comes_after_the_wait():
    released = threading.Event()
    cached = new_cache(lambda _: released.wait(5) or "late")
    cached.get("key", deadline=0)
    cached._lookups[0].started -= 60
    assert not cached.look_up("key", "another question", soon())
    released.set()
