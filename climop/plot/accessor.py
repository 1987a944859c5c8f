"""The ``.climop`` accessor of Datasets and DataArrays.

It is registered as soon as xarray is in use, so each method imports what it needs.
"""

from collections.abc import Sequence
from typing import Any

import xarray as xr


class _Accessor:
    """What Datasets and single fields can both do. A single field needs no variable name."""

    def __init__(self, data: xr.Dataset | xr.DataArray) -> None:
        self._data = data

    def _field(self, variable: str | None) -> xr.DataArray:
        from climop.analysis.stream import map_field
        from climop.data.flags import marked_like

        if isinstance(self._data, xr.DataArray):
            return self._data
        return marked_like(map_field(self._data, variable), self._data)

    def spectrum(self, variable: str | None = None, method: str = "sht", **options: Any) -> Any:
        """Compute a spectrum; see `climop.analysis.spectra.spectrum`."""
        from climop.analysis.spectra import spectrum

        return spectrum(self._data, variable, method, **options)

    def score(self, truth: Any, variables: Sequence[str] | None = None, **options: Any) -> Any:
        """Score this forecast; see `climop.analysis.scores.score`."""
        from climop.analysis.scores import score

        return score(self._data, truth, variables, **options)

    def climate(self, variables: Sequence[str] | None = None, **options: Any) -> Any:
        """Summarise this long record; see `climop.analysis.climate.climate`."""
        from climop.analysis.climate import climate

        return climate(self._data, variables, **options)

    def modes(self, variable: str | None = None, method: str = "pod", **options: Any) -> Any:
        """Find POD or DMD modes; see `climop.analysis.modes.modes`."""
        from climop.analysis.modes import modes

        return modes(self._data, variable, method, **options)

    def map(self, variable: str | None = None, view: str | None = None, **options: Any) -> Any:
        """Draw a map; see `climop.plot.maps.plot_map`.

        Choose among several maps by label, as in ``time="2026-02-01T06"`` or ``member=2``.
        Otherwise the last time and the first member are shown.
        """
        from climop.plot.maps import choose_map, plot_map

        field = self._field(variable)
        labels = {dim: options.pop(dim) for dim in map(str, field.dims) if dim in options}
        return plot_map(choose_map(field, labels), view, **options)

    def hovmoller(self, variable: str | None = None, **options: Any) -> Any:
        """Draw a field against time; see `climop.plot.evolution.hovmoller`."""
        from climop.plot.evolution import hovmoller

        return hovmoller(self._field(variable), **options)

    def animate(self, variable: str | None = None, view: str | None = None, **options: Any) -> Any:
        """Animate a field's maps; see `climop.plot.evolution.animate`."""
        from climop.plot.evolution import animate

        return animate(self._field(variable), view, **options)


@xr.register_dataset_accessor("climop")
class DatasetAccessor(_Accessor):
    """Analyses and figures of a Dataset."""

    def plot(self, **options: Any) -> Any:
        """Draw the result of an analysis, and return the axes."""
        from climop.plot import plot_result

        assert isinstance(self._data, xr.Dataset)
        return plot_result(self._data, **options)


@xr.register_dataarray_accessor("climop")
class DataArrayAccessor(_Accessor):
    """Analyses and figures of one field."""

    def plot(self, view: str | None = None, **options: Any) -> Any:
        """Draw the field as a map, and return the axes."""
        return self.map(None, view, **options)
