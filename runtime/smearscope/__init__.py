"""Turns a blood smear into a white-cell differential."""

from smearscope.analysis.analyzer import Analyzer
from smearscope.analysis.field import Field, FieldResult
from smearscope.analysis.tally import Tally
from smearscope.errors import BackendError, InputError

__all__ = ["Analyzer", "BackendError", "Field", "FieldResult", "InputError", "Tally"]
