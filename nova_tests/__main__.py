"""Run Nova's tests with the plugin on, by its one line of configuration."""

from __future__ import annotations

import argparse
import logging
import sys
import unittest
from collections.abc import Iterable, Iterator, Mapping

from accel_sched import conf
from nova_tests.harness import Harness
from nova_tests.selection import CURED, PACKAGE, TESTS

OPTION_NAMES = {opt.dest for opt in conf.OPTS}


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m nova_tests", description=__doc__)
    parser.add_argument("tests", nargs="*", help=f"modules, classes or tests below {PACKAGE}")
    parser.add_argument(
        "--set",
        action="append",
        default=[],
        type=_option,
        metavar="OPTION=VALUE",
        help="an [accel_sched] option; repeat it for more",
    )
    arguments = parser.parse_args()
    options = dict(arguments.set)
    # Each test keeps its own log, and shows it on failure. The rest is Nova tidying up.
    logging.getLogger().handlers = [logging.NullHandler()]

    harness, problems = _run(arguments.tests or TESTS, options)
    if not arguments.tests:
        problems += [f"Nova never called {cls}" for cls, by in harness.callers.items() if not by]

    print(f"\n{len(problems)} problems", *problems, sep="\n")
    return 1 if problems else 0


def _option(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals or name not in OPTION_NAMES:
        raise argparse.ArgumentTypeError(f"{text!r} does not set an option of [{conf.GROUP}]")
    return name, value


def _run(names: Iterable[str], options: Mapping[str, str]) -> tuple[Harness, list[str]]:
    loader = unittest.TestLoader()
    suite = loader.loadTestsFromNames([f"{PACKAGE}.{name}" for name in names])
    if loader.errors:
        sys.exit(str(loader.errors[0]))
    tests = [test.id().removeprefix(f"{PACKAGE}.") for test in _flatten(suite)]
    print(f"Running {len(tests)} tests with options {dict(options)}", flush=True)
    with Harness(options) as harness:
        failed = [name for name in tests if _run_test(name, harness)]
        # Nova's tests wait fixed times, which a busy machine overruns. A traceback of the
        # plugin's stays on the record, so it fails the second try too.
        problems = [f"{name} {why}" for name in failed if (why := _run_test(name, harness))]
    for cls, callers in harness.callers.items():
        print(f"Nova called {cls} in {len(callers)} tests")
    return harness, problems


def _run_test(name: str, harness: Harness) -> str | None:
    """Print the outcome, and return what is wrong with it, if anything."""
    harness.running_test = name
    result = unittest.TestResult()
    unittest.defaultTestLoader.loadTestsFromName(f"{PACKAGE}.{name}").run(result)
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
