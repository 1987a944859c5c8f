"""Area means through time."""

from climop.plot.climate import plot_series
from climop.report.parts import Picture, Section
from climop.report.subject import Subject

ORDER = 20


def section(subject: Subject) -> Section | None:
    """Draw each field's area mean beside the reference's climatology."""
    if not (climates := subject.climates(3)) or climates[0].sizes["time"] < 2:
        return None
    words = "Area means, by day or, beyond three years, by month with a 12-month mean."
    if "drift" in climates[0]:
        words += " A run that drifts moves away from the reference's climatology and stays away."
    pictures = [
        Picture.of(plot_series(part), f"The area mean of {part['field'].item()}.")
        for part in climates
    ]
    return Section("Drift", [words], pictures=pictures)
