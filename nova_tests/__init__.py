"""Functional tests on Nova's fixtures, with the plugin on: Nova's own, and ours in ``gpus``."""

# Nova chooses between threads and eventlet as it loads, so this comes before any other part.
import nova.tests.functional

# isort: split
import nova.test  # noqa: F401  It sets up logging, which __main__ then silences.
