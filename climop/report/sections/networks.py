"""The vortical, Lagrangian and climate networks of a run."""

from functools import partial

import numpy as np

from climop.analysis import networks
from climop.analysis.flow.inputs import DAY, ocean_height
from climop.analysis.flow.mesh import Mesh
from climop.errors import ClimopError
from climop.plot import plot_result
from climop.report.parts import Picture, Section
from climop.report.subject import Subject

ORDER = 80
# The page must take seconds, whatever the run.
_VORTICAL_MAPS, _CLIMATE_MAPS, _CLIMATE_CELLS, _PARTICLES = 8, 1500, 20_000, 6000


def section(subject: Subject) -> Section | None:
    """Draw each network that the run has the fields and the length for."""
    run, times = subject.run, subject.run["time"].values
    window = (30 if ocean_height(run) else 5) * DAY
    builders = {
        "Vortices of the last map, from the communities of the Biot-Savart network.": partial(
            networks.vortical_network, run.isel(time=slice(-_VORTICAL_MAPS, None))
        ),
        "Sets that keep their fluid through the last days, and its stretching.": partial(
            networks.lagrangian_network,
            run,
            start=times[np.argmax(times >= times[-1] - window)],
            particles=_PARTICLES,
        ),
    }
    if Mesh.of(run).area.size <= _CLIMATE_CELLS:
        thinned = run.isel(time=slice(None, None, -(-times.size // _CLIMATE_MAPS)))
        builders["The network of the strongest 0.5% of correlations."] = partial(
            networks.climate_network, thinned, *subject.headline(1)[:1]
        )
    pictures = []
    for caption, build in builders.items():
        try:
            graph = build()
        except ClimopError:
            continue  # The run lacks what this kind needs; `climop network` says what.
        level = f" At {graph.attrs['level_hPa']:g} hPa." if "level_hPa" in graph.attrs else ""
        pictures.append(Picture.of(plot_result(graph), caption + level))
    return Section("Networks", pictures=pictures) if pictures else None
