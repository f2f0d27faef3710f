"""Failures whose message is meant for the user."""

from pydantic import ValidationError


class InputError(ValueError):
    """An image, a setting or a model bundle cannot be used."""


class BackendError(RuntimeError):
    """The backend that was asked for cannot run."""


def invalid_file(name: object, error: ValidationError) -> InputError:
    """Names each wrong key, and what it should be."""
    faults = (f"{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in error.errors())
    return InputError(f"{name}: {'; '.join(fault.removeprefix(': ') for fault in faults)}")
