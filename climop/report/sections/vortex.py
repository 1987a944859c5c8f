"""The polar vortices."""

from climop.analysis.flow.inputs import shared_levels
from climop.analysis.vortex import polar_vortex, summarise_vortex
from climop.plot.vortex import plot_series, plot_shape
from climop.report.parts import Picture, Section
from climop.report.subject import Subject
from climop.sphere.grid import wraps_around

ORDER = 60
_LOWEST = 100  # hPa; below it there is no stratosphere to speak of


def section(subject: Subject) -> Section | None:
    """Draw each vortex's series and map, and list its events."""
    run = subject.run
    tops = [min(shared_levels(run, [name]), default=0) for name in ("u", "z") if name in run]
    if not tops or min(tops) > _LOWEST or not wraps_around(run["longitude"]):
        return None
    vortex = polar_vortex(run)
    summary = summarise_vortex(vortex)
    words = (
        "A dot marks an event: the wind at 60° turning easterly in winter, or for a week the "
        "centroid lying equatorward of 66° (a displacement) or the aspect ratio above 2.4 (a "
        f"split). Events found: {summary['event_count']}. {vortex.attrs['notes']}"
    )
    tables = [summary[name] for name in ("means", "probabilities", "events") if name in summary]
    pictures = (
        [Picture.of(plot_series(vortex), "The vortices through time.")] if subject.days else []
    )
    for hemisphere in vortex["hemisphere"].values if "height" in vortex else []:
        caption = f"The {hemisphere}ern vortex at its most disturbed, with its bounding contour."
        pictures.append(Picture.of(plot_shape(vortex, hemisphere), caption))
    headed = [
        table.rename(columns=lambda name: name.replace("_", " ").capitalize()) for table in tables
    ]
    return Section("Polar vortices", [words], headed, pictures)
