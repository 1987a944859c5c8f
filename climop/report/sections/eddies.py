"""Ocean eddies, beside those of the reference."""

import pandas as pd

from climop.analysis.eddies import find_eddies, summarise_eddies
from climop.analysis.flow.inputs import ocean_currents, ocean_height
from climop.analysis.flow.mesh import Mesh
from climop.plot.eddies import plot, plot_sizes
from climop.report.parts import Picture, Section
from climop.report.subject import Subject

ORDER = 70
_CELLS = 5_000_000  # in all the maps used, so that the page takes seconds


def section(subject: Subject) -> Section | None:
    """Count and draw the eddies of the last maps, and those of the reference."""
    if not (ocean_height(subject.run) or ocean_currents(subject.run)):
        return None
    count = min(max(_CELLS // Mesh.of(subject.run).area.size, 1), subject.run.sizes["time"])
    run = subject.run.isel(time=slice(-count, None))
    found, reference = {"This run": find_eddies(run)}, subject.reference
    if reference is not None and (ocean_height(reference) or ocean_currents(reference)):
        same = reference["time"].isin(run["time"])
        found["Reference"] = find_eddies(
            reference.isel(time=same if same.any() else slice(-count, None))
        )
    table = pd.DataFrame(
        {name: summarise_eddies(each) for name, each in found.items()}, dtype=object
    )
    table = table.rename(index=lambda name: name.replace("_", " ")).reset_index(names="")
    words = (
        "Closed contours of the sea-surface height, with scales above 500 km removed. "
        + " ".join(f"{name}: {each.attrs['period']}." for name, each in found.items())
    )
    pictures = [
        Picture.of(plot(found["This run"]), "The eddies of the last map, and their tracks."),
        Picture.of(plot_sizes(found), "How many eddies there are of each size."),
    ]
    return Section("Ocean eddies", [words], [table], pictures)
