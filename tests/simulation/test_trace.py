import math

import pytest

from accel_sched.errors import BadInput
from accel_sched.simulation.regions import files
from accel_sched.simulation.regions.workload import MAX_SERVERS

HEADER = "start,end,function\n"
SERVERS = [(0.5, 90, "gzip"), (60, 1200, "aes"), (60, math.inf, "gzip")]


@pytest.fixture
def read(tmp_path):
    def from_text(text, encoding="utf-8"):
        path = tmp_path / "trace.csv"
        path.write_bytes(text.encode(encoding))
        return files.read_trace(str(path))

    return from_text


@pytest.mark.parametrize(
    "text",
    [
        f"{HEADER}0.5,90,gzip\n60,1200,aes\n60,,gzip\n",
        f"{HEADER}60,,GZIP\n60,1.2E+03,aes\n.5,90,gzip",
        "\ufeffStart,END,Function\r\n\r\n0.5,90,gzip\r\n,,\r\n60,1200,aes\r\n60,,gzip\r\n",
        "sep=;\nstart;end;function;\n0,5;90;gzip;\n60;1200,00;aes;\n60;;gzip;\n",
        "March\r\rfunction\tid\tstart\tend\rgzip\ta\t0.5\t90\raes\tb\t60\t1200\rgzip\tc\t60\r",
        '"start", "end", "function"\n"0,5", "90", "gzip "\n60, 1200, aes\n60, , gzip\n',
        f"{HEADER}1970-01-01T00:00:00.5Z,1970-01-01T01:01:30+01:00,gzip\n"
        "1970-01-01T00:01Z,1970-01-01T00:20Z,aes\n1970-01-01T00:01Z,,gzip",
        f"{HEADER}1970-01-01 00:00:00.500,1970-01-01 00:01:30,gzip\n"
        "1970-01-01 00:01,1970-01-01 00:20,aes\n1970-01-01 00:01,,gzip",
    ],
)
def test_however_it_was_saved_it_holds_the_same_servers(read, text):
    assert read(text) == SERVERS


def test_the_spellings_of_an_id_are_one_function(read):
    servers = read(f"{HEADER}0,1,3a-fb\n1,2,3AFB\n2,3,CUSTOM_FPGA_FUNCTION_3AFB")
    assert {server.function for server in servers} == {"3a-fb"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no header with the columns start,end,function"),
        ("begin,end,function\n1,2,a", "no header"),
        ("start,end,function,End\n1,2,a,3", "line 1: .* once"),
        (HEADER, "no servers"),
        (f"{HEADER}1,2,a\n\n3,4", "line 4: no function"),
        (f"title\n{HEADER},2,a", "line 3: no start"),
        (f"{HEADER}0,5,1,5,a", "line 2: 5 cells, but the header has 3"),
        (f'{HEADER}1,2,"a\n3,4,b', "unexpected end of data"),
        (f"{HEADER}3,2,a", "line 2: the end, 2, is before the start, 3"),
        (f"{HEADER}nan,inf,a", "line 2: 'nan' is not a time"),
        (f"{HEADER}1,1e999,a", "line 2: 1e999 is beyond the limit"),
        (f"{HEADER}01/02/2026 10:00,,a", "'01/02/2026 10:00' is not a time.*ISO 8601"),
        (f"{HEADER}2026-02-30,,a", "'2026-02-30' is not a time"),
        (f"{HEADER}5,2026-01-01,a", "line 2: 2026-01-01 is a timestamp.* but 5 is a number"),
        (f"{HEADER}2026-01-01T10:00Z,2026-01-01T12:00,a", "without a time zone.*with a time"),
        (f'{HEADER}900,"1,200",a', "line 2: 1,200 may be in thousands"),
        ("start;end;function\n1;1.200;a", "line 2: 1.200 may be in thousands"),
        (f'{HEADER}"\x1b[2J\n",2,a', r"\\x1b\[2J"),
        pytest.param(f"{HEADER}1,2,{'a' * 256}", "limit of 255 characters", id="name"),
        pytest.param(HEADER + "1,2,a\n" * (MAX_SERVERS + 1), "limit of 10000 servers", id="rows"),
        pytest.param(HEADER + " " * 2**24, "limit of 16 MiB", id="bytes"),
    ],
)
def test_a_broken_trace_gives_one_line_with_the_cause(read, text, message):
    with pytest.raises(BadInput, match=f"trace.csv: .*{message}") as refused:
        read(text)
    assert str(refused.value).isprintable()


def test_another_encoding_is_refused(read):
    with pytest.raises(BadInput, match="save it as CSV in UTF-8"):
        read(f"{HEADER}1,2,a", "utf-16")
