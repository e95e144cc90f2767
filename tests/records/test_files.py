import gzip
import multiprocessing
import os
import time

import pytest

from accel_sched.errors import BadInput
from accel_sched.records import lines, writing
from tests.decisions import choice, load, record, save

ONE, TWO = record(choice()), record(cause="filtered")


@pytest.fixture
def log(tmp_path):
    return tmp_path / "decisions.jsonl"


def test_lines_stay_whole_among_many_processes_while_the_file_is_renamed(log):
    def work(worker):
        for n in range(150):
            # Longer than a page, and than a pipe's or a stream's buffer.
            big = record(server=f"{worker}.{n}", asked=("x" * 9000,))
            writing.append(str(log), [big])

    workers = [multiprocessing.get_context("fork").Process(target=work, args=[n]) for n in range(6)]
    for worker in workers:
        worker.start()
    while any(worker.is_alive() for worker in workers):
        if log.exists():
            log.rename(f"{log}.{time.monotonic_ns()}")
        time.sleep(0.002)
    files = list(log.parent.iterdir())
    records, warnings = load(*files)
    assert (len({one.decision.server for one in records}), len(records), warnings) == (900, 900, [])
    assert len(files) > 1


def test_after_copytruncate_the_file_starts_afresh_with_no_hole(log):
    writing.append(str(log), [ONE])
    os.truncate(log, 0)
    writing.append(str(log), [TWO])
    assert log.read_bytes() == lines.encode(TWO)


@pytest.mark.parametrize("remains", [lines.encode(ONE)[:70], bytes(200_000)], ids=["torn", "zeros"])
def test_what_a_crash_left_costs_only_its_own_line(log, remains):
    log.write_bytes(lines.encode(ONE) + remains)
    writing.append(str(log), [TWO])
    assert load(log) == ([ONE, TWO], [f"{log}: skipped line 2: torn, or not JSON"])


def test_other_users_cannot_read_a_new_file(log):
    writing.append(str(log), [ONE])
    assert log.stat().st_mode & 0o007 == 0


def test_many_bad_lines_cost_one_warning(log):
    log.write_bytes(lines.encode(ONE) + b"{\n" * 500 + lines.encode(TWO))
    assert load(log) == ([ONE, TWO], [f"{log}: skipped line 2: torn, or not JSON, and 499 more"])


def test_a_copy_saved_on_windows_reads_the_same(log):
    data = b"\n".join(map(lines.encode, [ONE, TWO])).replace(b"\n", b"\r\n")
    log.write_bytes(b"\xef\xbb\xbf" + data.rstrip())
    assert load(log) == ([ONE, TWO], [])


def test_a_gz_that_is_cut_short_gives_what_it_has(tmp_path):
    many = [record(choice()) for _ in range(500)]
    packed = gzip.compress(b"".join(map(lines.encode, many)))
    path = tmp_path / "decisions.jsonl.2.gz"
    path.write_bytes(packed)
    assert load(path) == (many, [])
    path.write_bytes(packed[: len(packed) // 2])
    records, [warning] = load(path)
    assert records == many[: max(len(records), 200)]
    assert "skipped the rest" in warning


def test_a_file_named_twice_is_read_once(log):
    save(log, ONE)
    assert load(log, f"{log.parent}/./{log.name}") == ([ONE], [])


@pytest.mark.parametrize(
    ("name", "data", "cause"),
    [
        ("nova-scheduler.log", b"2026-03-02 INFO nova\n" * 500, "is no decision log"),
        ("plain.gz", lines.encode(ONE), "Not a gzipped file"),
        ("absent", None, "No such file"),
    ],
    ids=["another log", "not gz", "absent"],
)
def test_a_file_that_is_no_log_is_refused(tmp_path, name, data, cause):
    if data:
        (tmp_path / name).write_bytes(data)
    with pytest.raises(BadInput, match=f"{name}.*{cause}"):
        load(tmp_path / name)
