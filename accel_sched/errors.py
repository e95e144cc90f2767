"""Errors whose message is meant for the operator, and is one line."""

from __future__ import annotations


class Error(Exception):
    """Something the operator can put right."""


class BadInput(Error):
    """A file, an option or an argument is wrong."""


class ServiceError(Error):
    """An OpenStack service gave no usable answer."""


class NoSuchService(ServiceError):
    """The cloud's service catalog does not list the service."""


class HttpError(ServiceError):
    """The service answered with the status of a failure."""

    def __init__(self, message: str, status: int, code: str | None) -> None:
        super().__init__(message)
        self.status = status
        # This is placement's, such as "placement.concurrent_update".
        self.code = code


class UnsupportedNova(Error):
    """A method that the plugin wraps is not as it expects."""


class NeedsProject(BadInput):
    """The answer depends on which project asks, and none is named."""


class RefusedByNova(BadInput):
    """Nova would refuse the request before it looked at any host."""

    def __init__(self, message: str, code: str) -> None:
        super().__init__(message)
        # This is the code of the cause.
        self.code = code
