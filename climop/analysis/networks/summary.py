"""A network in a few lines."""

from typing import Any

import numpy as np
import xarray as xr


def summarise_network(graph: xr.Dataset) -> dict[str, Any]:
    """Return the size of any network, and the chief findings of its kind."""
    summary: dict[str, Any] = {"nodes": graph.sizes["node"], "links": graph.sizes["link"]}
    settings = ("period", "variable", "level_hPa", "days", "radius_km", "threshold")
    summary |= {key: graph.attrs[key] for key in settings if key in graph.attrs}
    if "hub" in graph:
        degree, hub = graph["area_degree"].values, graph["hub"].values
        summary |= {
            "negative_links": int((graph["weight"] < 0).sum()),
            "communities": int(graph["community"].max()) + 1,
            "hub_nodes": int(hub.sum()),
            "hub_share_of_area": float(graph["area"].values[hub].sum()),
        }
        if hub.any():
            top = graph.isel(node=int(np.argmax(degree * hub)))
            summary["strongest_hub_latitude"] = float(top["node_latitude"])
            summary["strongest_hub_longitude"] = float(top["node_longitude"])
    elif "circulation" in graph:
        lengths = np.bincount(graph["track"].values)
        summary |= {
            "vortices_per_map": graph.sizes["node"] / graph.sizes["time"],
            "tracks": lengths.size,
            "longest_track_maps": int(lengths.max(initial=0)),
            "highest_strength_m_s": float(graph["strength"].max()),
        }
    elif graph.attrs.get("analysis") == "latent_network":
        summary["communities"] = int(graph["community"].max()) + 1
    else:
        labels = graph["coherent_set"].values
        summary |= {
            "coherent_sets": int(labels.max()) + 1,
            "set_sizes": np.bincount(labels[labels >= 0]).tolist(),
            "mean_ftle_per_day": float(graph["ftle"].mean()),
        }
    return {key: round(float(v), 4) if isinstance(v, float) else v for key, v in summary.items()}
