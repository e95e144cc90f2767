"""Errors whose message is meant for the operator, and is one line."""


class Error(Exception):
    """Something the operator can put right."""


class BadInput(Error):
    """A file, an option or an argument is wrong."""


class ServiceError(Error):
    """An OpenStack service gave no usable answer."""


class UnsupportedNova(Error):
    """A method that the plugin wraps is not as it expects."""


class NeedsProject(BadInput):
    """The answer depends on which project asks, and none is named."""
