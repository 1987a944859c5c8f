"""The seasonal cycle and the zonal means."""

from climop.plot.climate import plot_seasons, plot_zonal_mean
from climop.report.parts import Picture, Section
from climop.report.subject import Subject

ORDER = 30


def section(subject: Subject) -> Section | None:
    """Draw zonal means, by calendar month too where the run has seasons."""
    if not (climates := subject.climates(3)):
        return None
    months = int(climates[0]["seasonal_cycle"].notnull().any("latitude").sum())
    pictures, words = [], "The run is too short to show a seasonal cycle."
    if "perpetual" in str(subject.run.attrs.get("season")):
        words = "This is a perpetual-season run, so it has no seasonal cycle."
    elif months >= 6:
        words = "Colours are the run's monthly zonal means about their mean."
        words += " Lines are the reference's, at the same values." * ("bias" in climates[0])
        for part in climates:
            pictures.append(Picture.of(plot_seasons(part), f"Seasons of {part['field'].item()}."))
    for part in climates:
        caption = f"The time and zonal mean of {part['field'].item()}."
        pictures.append(Picture.of(plot_zonal_mean(part), caption))
    return Section("Seasons", [words], pictures=pictures)
