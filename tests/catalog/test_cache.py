import os
import threading
import time

import pytest
from keystoneauth1 import adapter, exceptions, plugin, session

from accel_sched.catalog import cache
from accel_sched.clients import cyborg
from accel_sched.clients.rest import NoSuchService, Service
from tests.flavors import our_log


def soon():
    return time.monotonic() + 30


def eventually(condition):
    deadline = soon()
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.01)
    return condition()


def new_cache(fetch, interval=3600):
    return cache.Cache(fetch, cache.Health("the service"), interval)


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
    assert len(our_log(caplog, "WARNING")) == 1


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
    assert len(our_log(caplog, "WARNING")) == 2


def test_a_cloud_without_the_service_is_no_outage(caplog):
    class EmptyCatalog(plugin.BaseAuthPlugin):
        def get_endpoint(self, *_, **__):
            raise exceptions.EndpointNotFound

    service = Service("Cyborg", adapter.Adapter(session.Session(EmptyCatalog())), "/v2")
    cached = new_cache(lambda name: cyborg.fetch_profile(service, name))
    assert cached.look_up("profile", "profile", soon())
    assert our_log(caplog, "WARNING") == []
