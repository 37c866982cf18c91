"""Errors that users can act on. A message is one line that names the cause and the fix.

A message writes an argument as `recipe=`, in backticks. The command line shows that as its own --recipe.
"""


class AdvisorError(ValueError):
    """The input or the request cannot be used as it is."""


class NotEnoughData(AdvisorError):
    """The runs so far cannot answer the question; the message says what is missing."""


class NotComparable(NotEnoughData):
    """The runs are not of one task or metric, so they cannot be ranked or fitted together."""
