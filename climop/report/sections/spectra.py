"""Spectra of the weather."""

from climop.plot.climate import plot_anomaly_power
from climop.report.parts import Picture, Section
from climop.report.subject import Subject

ORDER = 40


def section(subject: Subject) -> Section | None:
    """Draw the spectra of anomalies, for fields that cover the globe."""
    pictures = [
        Picture.of(plot_anomaly_power(part), f"Anomalies of {part['field'].item()}, by scale.")
        for part in subject.climates(3)
        if "anomaly_power" in part and (part["anomaly_power"] > 0).any()
    ]
    words = (
        "A run that blurs falls below the reference towards the right, and one that piles up "
        "noise turns upward there."
    )
    return Section("Spectra", [words], pictures=pictures) if pictures else None
