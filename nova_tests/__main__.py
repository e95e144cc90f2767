"""Run Nova's tests with the plugin on, and then those with several request groups folded."""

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
    if "fold_groups" not in options and harness.tests_with_several_groups:
        folded = {**options, "fold_groups": "true"}
        _, more = _run(sorted(harness.tests_with_several_groups), folded)
        problems += [f"With fold_groups, {problem}" for problem in more]

    for problem in problems:
        print(f"\n{'=' * 100}\n{problem}")
    print(f"\n{len(problems)} problems")
    return 1 if problems else 0


def _option(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals or name not in OPTION_NAMES:
        raise argparse.ArgumentTypeError(f"{text!r} does not set an option of [{conf.GROUP}]")
    return name, value


def _run(names: Iterable[str], options: Mapping[str, str]) -> tuple[Harness, list[str]]:
    suite = unittest.defaultTestLoader.loadTestsFromNames([f"{PACKAGE}.{name}" for name in names])
    print(f"Running {suite.countTestCases()} tests with options {dict(options)}", flush=True)
    problems = []
    with Harness(options) as harness:
        for test in _flatten(suite):
            name = harness.running_test = test.id().removeprefix(f"{PACKAGE}.")
            result = unittest.TestResult()
            unittest.TestSuite([test]).run(result)
            outcome, problem = _judge(name, result)
            print(f"{outcome:8}{name}", flush=True)
            if problem:
                problems.append(f"{name} {problem}")
    for name, tracebacks in harness.tracebacks.items():
        problems.append(f"{name} made the plugin log a fault:\n{tracebacks[0]}")
    for cls, callers in harness.callers.items():
        print(f"Nova called {cls} in {len(callers)} tests")
    return harness, problems


def _flatten(suite: unittest.TestSuite) -> Iterator[unittest.TestCase]:
    for test in suite:
        if isinstance(test, unittest.TestSuite):
            yield from _flatten(test)
        else:
            yield test


def _judge(name: str, result: unittest.TestResult) -> tuple[str, str | None]:
    """A word for the outcome, and what is wrong with it, if anything."""
    failure = "\n".join(text for _, text in result.errors + result.failures)
    cure = CURED.get(name)
    if cure and cure.failure in failure:
        return "cured", None
    if not result.wasSuccessful():
        return "FAILED", f"failed:\n{failure}"
    if cure:
        return "FAILED", f"did not fail, though it asserts {cure.bug}"
    return "skipped" if result.skipped else "ok", None


if __name__ == "__main__":
    sys.exit(main())
