"""The amplitude and the extremes of the weather, and a table of every field."""

from climop.analysis.summaries import summarise_climate
from climop.plot.climate import plot_extremes
from climop.plot.style import pretty_units
from climop.report.parts import Picture, Section
from climop.report.subject import Subject

ORDER = 50

_HEADINGS = {
    "field": "Field",
    "units": "Units",
    "area_mean": "Mean",
    "trend": "Trend per year",
    "amplitude": "Amplitude",
    "daily_change": "24-hour change",
    "bias_rms": "RMS bias",
    "bias_over_noise": "Bias ratio",
    "amplitude_ratio": "Amplitude ratio",
    "daily_change_ratio": "Change ratio",
}


def section(subject: Subject) -> Section | None:
    """Tabulate each field's statistics, and draw the quantiles of anomalies."""
    if subject.climate is None:
        return None
    table = summarise_climate(subject.climate)["fields"]
    table["units"] = table["units"].map(pretty_units)
    words = "Amplitude is the RMS of anomalies about the seasonal cycle."
    if "amplitude_ratio" in table:
        words += " Its ratio and that of the change are to the reference's, and should be near 1."
    if "bias_over_noise" in table:
        words += (
            " The bias ratio is to the RMS difference between two of the reference's years; one "
            "year of a perfect model gives about 0.7, and longer runs less."
        )
    pictures = [
        Picture.of(plot_extremes(part), f"Extremes of {part['field'].item()}.")
        for part in subject.climates(3)
    ]
    return Section("Variability", [words], [table.rename(columns=_HEADINGS)], pictures)
