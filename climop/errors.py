"""The errors that climop raises on purpose, each with the exit code of its command."""

from collections.abc import Iterable
from difflib import get_close_matches


class ClimopError(ValueError):
    """A mistake that the user can mend. The message names the cause and the cure."""

    exit_code = 2


class HealthError(ClimopError):
    """A run that is not physical. What it wrote before the verdict is kept."""

    exit_code = 3


class LateError(ClimopError):
    """A scheduled forecast whose source has no fresh state."""

    exit_code = 4


class BusyError(ClimopError):
    """A scheduled forecast that did nothing, because another call is at work."""

    exit_code = 5


def suggest(name: str, choices: Iterable[str]) -> str:
    """Return a sentence that offers the nearest of `choices`, or lists them if none is near."""
    by_lower = {choice.lower(): choice for choice in choices}
    nearest = get_close_matches(name.lower(), by_lower, n=1)
    if nearest:
        return f"Did you mean '{by_lower[nearest[0]]}'?"
    return f"Choose from: {', '.join(by_lower.values()) or '(none)'}."
