"""The report still imports this name from here."""

from .allocation.fitted import Fitted as Fitted
