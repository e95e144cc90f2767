"""Nova's own functional tests, from the installed package, with the plugin on."""

# Nova chooses between threads and eventlet as it loads, so this comes before any other part.
import nova.tests.functional  # noqa: F401
