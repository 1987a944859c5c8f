"""``climop network``."""

from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from climop.cli.options import AsJson, End, Overwrite, Start, split_names

command = Typer(
    help="Build a network of vortices, trajectories or correlations.", no_args_is_help=True
)

Data = Annotated[list[str], Argument(metavar="DATA...", help="A store, a run or files.")]
Level = Annotated[float | None, Option(help="In hPa; else the level nearest to 250.")]
Member = Annotated[int | None, Option(help="Of an ensemble; else the first.")]
Coarser = Annotated[str | None, Option(help="Regrid first, as to 90x180.")]
Out = Annotated[Path | None, Option(help="Write all (network.nc) or the nodes (nodes.csv).")]
GraphML = Annotated[Path | None, Option(help="Write the graph, as in network.graphml.")]
Figure = Annotated[Path | None, Option(help="Draw it, as in network.png.")]


@command.command()
def vortical(
    data: Data,
    level: Level = None,
    threshold: Annotated[float, Option(help="Vortices exceed this times the RMS vorticity.")] = 1,
    grid: Coarser = None,
    start: Start = None,
    end: End = None,
    member: Member = None,
    out: Out = None,
    graphml: GraphML = None,
    figure: Figure = None,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
) -> None:
    """Link vorticity by the speed that it induces, and follow the vortices that result."""
    from climop.analysis.networks import summarise_network, vortical_network
    from climop.report.graph_delivery import deliver_graph

    analyse = partial(
        vortical_network,
        data,
        level=level,
        threshold=threshold,
        grid=grid,
        start=start,
        end=end,
        member=member,
    )
    deliver_graph(analyse, summarise_network, out, graphml, figure, overwrite, as_json)


@command.command()
def lagrangian(
    data: Data,
    level: Level = None,
    days: Annotated[float | None, Option(help="How long: else 5 in air and 30 at sea.")] = None,
    particles: Annotated[int | None, Option(help="About how many to release.")] = None,
    links: Annotated[str | None, Option(help="flow (default for winds) or encounter.")] = None,
    radius: Annotated[float | None, Option(help="How near an encounter is, in km.")] = None,
    sets: Annotated[
        int | None, Option(help="How many coherent sets; else by the eigengap.")
    ] = None,
    periodic: Annotated[str | None, Option(help="Planar axes that wrap: x, y or x,y.")] = None,
    start: Start = None,
    member: Member = None,
    out: Out = None,
    graphml: GraphML = None,
    figure: Figure = None,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
) -> None:
    """Follow particles in winds or currents, and find coherent sets and the FTLE."""
    from climop.analysis.networks import lagrangian_network, summarise_network
    from climop.report.graph_delivery import deliver_graph

    analyse = partial(
        lagrangian_network,
        data,
        level=level,
        days=days,
        particles=particles,
        links=links,
        radius=radius,
        sets=sets,
        periodic=split_names(periodic),
        start=start,
        member=member,
    )
    deliver_graph(analyse, summarise_network, out, graphml, figure, overwrite, as_json)


@command.command()
def climate(
    data: Data,
    variable: Annotated[str | None, Option(help="The field; else sst, z500 or msl.")] = None,
    density: Annotated[float | None, Option(help="Share of pairs to link; else 0.005.")] = None,
    threshold: Annotated[float | None, Option(help="Or link above this correlation.")] = None,
    max_lag: Annotated[int, Option(help="Try lags of up to this many time steps.")] = 0,
    grid: Coarser = None,
    start: Start = None,
    end: End = None,
    member: Member = None,
    out: Out = None,
    graphml: GraphML = None,
    figure: Figure = None,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
) -> None:
    """Link the places whose anomalies vary together, and find hubs and communities."""
    from climop.analysis.networks import climate_network, summarise_network
    from climop.report.graph_delivery import deliver_graph

    analyse = partial(
        climate_network,
        data,
        variable,
        density=density,
        threshold=threshold,
        max_lag=max_lag,
        grid=grid,
        start=start,
        end=end,
        member=member,
    )
    deliver_graph(analyse, summarise_network, out, graphml, figure, overwrite, as_json)


@command.command()
def latent(
    model: Annotated[str, Argument(help="The folder of a model of --arch graph.")],
    out: Out = None,
    graphml: GraphML = None,
    figure: Figure = None,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
) -> None:
    """Export the links that a graph model has learned between the nodes of its mesh."""
    from climop.analysis.networks import latent_network, summarise_network
    from climop.report.graph_delivery import deliver_graph

    analyse = partial(latent_network, model)
    deliver_graph(analyse, summarise_network, out, graphml, figure, overwrite, as_json)
