"""Load an OpenStack WSGI application under gunicorn."""

import importlib
import sys


def load(module, *arguments):
    # The services parse sys.argv on import, and would choke on gunicorn's options.
    sys.argv[1:] = arguments
    return importlib.import_module(module).application
