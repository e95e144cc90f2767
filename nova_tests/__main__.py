"""Run Nova's functional tests and ours with the plugin on, by its one line of configuration."""

from __future__ import annotations

import argparse
import gc
import logging
import subprocess
import sys
import unittest
from collections.abc import Iterable, Iterator, Mapping, Sequence

from accel_sched import conf
from nova_tests.gpus.base import GpuTestCase, Mode
from nova_tests.harness import Harness
from nova_tests.selection import CURED, NOVA_PACKAGE, NOVA_TESTS, OUR_PACKAGE, OUR_TESTS

OPTION_NAMES = {opt.dest for opt in conf.OPTS}


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m nova_tests", description=__doc__)
    parser.add_argument(
        "tests",
        nargs="*",
        help=f"modules, classes or tests below {NOVA_PACKAGE}, or ours, which begin with gpus",
    )
    parser.add_argument(
        "--tracker",
        action="store_true",
        help="run only our tests of the plugin on the PCI tracker",
    )
    parser.add_argument(
        "--set",
        action="append",
        default=[],
        type=_option,
        metavar="OPTION=VALUE",
        help="an [accel_sched] option; repeat it for more",
    )
    parser.add_argument("--second-half", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    options = dict(arguments.set)
    # Each test keeps its own log, and shows it on failure. The rest is Nova tidying up.
    logging.getLogger().handlers = [logging.NullHandler()]
    # With Python's defaults, the garbage collector takes a fifth of a test's time.
    gc.freeze()
    gc.set_threshold(100_000)

    everything = OUR_TESTS if arguments.tracker else (*OUR_TESTS, *NOVA_TESTS)
    tests = _load(arguments.tests or everything)
    if arguments.tracker:
        tests = [test for test in tests if _is_of_the_tracker(test)]
    if not tests:
        parser.error("that selects no test")
    names = [_short_name(test) for test in tests]
    if arguments.tests:
        problems = _run(names, options, is_whole=False)
    elif arguments.second_half:
        problems = _run(names[1::2], options)
    else:
        # The tests often wait for a server's state, so a second process runs half of them.
        command = [sys.executable, "-W", "ignore", "-m", "nova_tests", *sys.argv[1:]]
        with subprocess.Popen([*command, "--second-half"]) as other:
            problems = _run(names[::2], options)
        if other.returncode:
            problems.append("the second half failed; see above")

    print(f"\n{len(problems)} problems", *problems, sep="\n")
    return 1 if problems else 0


def _option(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals or name not in OPTION_NAMES:
        raise argparse.ArgumentTypeError(f"{text!r} does not set an option of [{conf.GROUP}]")
    return name, value


def _is_ours(name: str) -> bool:
    return name.partition(".")[0] == "gpus"


def _short_name(test: unittest.TestCase) -> str:
    return test.id().removeprefix(f"{NOVA_PACKAGE}.").removeprefix(f"{OUR_PACKAGE}.")


def _load(names: Iterable[str]) -> list[unittest.TestCase]:
    modules = [each for name in names for each in (OUR_TESTS if name == "gpus" else [name])]
    loader = unittest.TestLoader()
    suite = loader.loadTestsFromNames(
        [f"{OUR_PACKAGE if _is_ours(name) else NOVA_PACKAGE}.{name}" for name in modules]
    )
    if loader.errors:
        sys.exit(str(loader.errors[0]))
    return list(_flatten(suite))


def _is_of_the_tracker(test: unittest.TestCase) -> bool:
    return isinstance(test, GpuTestCase) and test.MODE is not Mode.PLACEMENT and not test.IS_CONTROL


def _run(tests: Sequence[str], options: Mapping[str, str], is_whole: bool = True) -> list[str]:
    """Return the problems. In a whole run, Nova must also have called each of our weighers."""
    print(f"Running {len(tests)} tests with options {dict(options)}", flush=True)
    with Harness(options) as harness:
        failed = {name: why for name in tests if (why := _run_test(name, harness))}
        # Nova's tests wait fixed times, which a busy machine overruns. A traceback of the
        # plugin's stays on the record, so it fails the second try too. Our tests get none,
        # because a wrong choice of host can come right by chance.
        outcomes = {
            name: why if _is_ours(name) else _run_test(name, harness)
            for name, why in failed.items()
        }
    problems = [f"{name} {why}" for name, why in outcomes.items() if why]
    for cls, callers in harness.callers.items():
        print(f"Nova called {cls} in {len(callers)} tests")
        if is_whole and not callers:
            problems.append(f"Nova never called {cls}")
    return problems


def _run_test(name: str, harness: Harness) -> str | None:
    """Print the outcome, and return what is wrong with it, if anything."""
    harness.running_test, harness.adds_plugin = name, not _is_ours(name)
    result = unittest.TestResult()
    unittest.TestSuite(_load([name])).run(result)
    failure = "\n".join(text for _, text in result.errors + result.failures)
    problem = _problem(name, failure, harness)
    if problem:
        print(f"FAILED  {name}", failure, *harness.tracebacks[name][:1], sep="\n", flush=True)
    else:
        outcome = "cured" if name in CURED else "skipped" if result.skipped else "ok"
        print(f"{outcome:8}{name}", flush=True)
    return problem


def _flatten(suite: unittest.TestSuite) -> Iterator[unittest.TestCase]:
    for test in suite:
        if isinstance(test, unittest.TestSuite):
            yield from _flatten(test)
        else:
            yield test


def _problem(name: str, failure: str, harness: Harness) -> str | None:
    if harness.tracebacks[name]:
        return "made the plugin log a traceback"
    cure = CURED.get(name)
    if not cure:
        return "failed" if failure else None
    if not failure:
        return f"passed, though it asserts {cure.bug}"
    return None if cure.failure in failure else "failed, but not as expected"


if __name__ == "__main__":
    sys.exit(main())
