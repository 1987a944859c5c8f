"""The last state, the time means and their bias."""

from climop.analysis.stream import map_field
from climop.data.flags import marked_like
from climop.plot.climate import plot_statistic
from climop.plot.maps import choose_map, plot_map
from climop.report.parts import Picture, Section
from climop.report.subject import Subject

ORDER = 10


def section(subject: Subject) -> Section:
    """Draw a row of maps for each field."""
    climates = {part["field"].item(): part for part in subject.climates(3)}
    member = " of the first member" * ("member" in subject.run.dims)
    pictures = []
    for name in climates or subject.headline(3):
        last = choose_map(marked_like(map_field(subject.run, name), subject.run), {})
        pictures.append(Picture.of(plot_map(last), f"The last map{member} of {name}."))
        if part := climates.get(name):
            captions = {"mean": f"The time mean of {name}."}
            if "bias" in part:
                captions["bias"] = "That mean, less the reference's at the same times of year."
            else:
                captions["deviation"] = "The RMS of its anomalies."
            pictures += [Picture.of(plot_statistic(part, key), captions[key]) for key in captions]
    return Section("Maps", pictures=pictures)
