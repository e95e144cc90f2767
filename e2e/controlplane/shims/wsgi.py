"""Load an OpenStack WSGI application under gunicorn."""

import gc
import importlib
import sys


def load(module, *arguments):
    # The services parse sys.argv on import, and would choke on gunicorn's options.
    sys.argv[1:] = arguments
    # With Python's defaults, much of a small request's time goes to the garbage collector.
    gc.set_threshold(50_000)
    return importlib.import_module(module).application
