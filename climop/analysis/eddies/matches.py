"""Match one set of eddies to another."""

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from climop.analysis.flow.points import unit_vectors
from climop.sphere import EARTH_RADIUS


def matched(eddies: pd.DataFrame, reference: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """Tell which reference eddies are found, and which of `eddies` are in the reference.

    Two eddies match if they have one polarity, and the centre lies within the radius of the
    reference eddy. If both tables have a ``time``, that must agree too.
    """
    ours, theirs = (
        unit_vectors(table["latitude"].to_numpy(), table["longitude"].to_numpy())
        for table in (eddies, reference)
    )
    chords = 2 * np.sin(1e3 * reference["radius_km"].to_numpy() / (2 * EARTH_RADIUS))
    keys = [key for key in ("polarity", "time") if key in eddies and key in reference]
    candidates = eddies.groupby(keys, dropna=False).indices
    found, real = np.zeros(len(reference), bool), np.zeros(len(eddies), bool)
    for key, wanted in reference.groupby(keys, dropna=False).indices.items():
        if key in candidates:
            near = KDTree(ours[candidates[key]]).query_ball_point(theirs[wanted], chords[wanted])
            found[wanted] = [len(hits) > 0 for hits in near]
            real[candidates[key][np.concatenate(near).astype(int)]] = True
    return found, real
