"""Which fields of the data are inputs, outputs, or both."""

import xarray as xr

from climop.data import field_names, select_field, split_field, variables
from climop.data.fields import match_fields
from climop.emulator.spec import ROLES, Role
from climop.errors import ClimopError
from climop.training.config import DataConfig

_FORCING = ("sst", "siconc")
_SPACE, _VARYING = {"latitude", "x"}, {"time", "sample"}


def _usual_role(field: xr.DataArray) -> Role:
    if not _VARYING & set(field.dims):
        return "static"
    if "time" not in field.dims:
        return "diagnostic" if field.attrs.get("role") == "output" else "forcing"
    if not _SPACE & set(field.dims) or field.name in _FORCING:
        return "forcing"
    accumulated = variables.describe(split_field(str(field.name))[0]).accumulated
    return "diagnostic" if accumulated else "prognostic"


def assign_roles(ds: xr.Dataset, config: DataConfig) -> dict[str, Role]:
    """Give each field that is used its role, in the order of the channels."""
    available, pairs = field_names(ds), "time" not in ds.dims
    roles: dict[str, Role] = {}
    for role in ROLES:
        for name in match_fields(getattr(config, role) or (), available):
            if name in roles:
                raise ClimopError(f"{name} cannot be both {roles[name]} and {role}.")
            usual = _usual_role(select_field(ds, name))
            if (usual == "static") != (role == "static"):
                has = "has no" if usual == "static" else "has a"
                raise ClimopError(f"{name} {has} time or sample axis, so it cannot be {role}.")
            roles[name] = "diagnostic" if pairs and role == "prognostic" else role
    for name in available:
        field = select_field(ds, name)
        role = _usual_role(field)
        # Choosing the prognostic fields chooses the outputs.
        wanted = getattr(config, role) is None and not (role == "diagnostic" and config.prognostic)
        if wanted and name not in roles and (_VARYING | _SPACE) & set(field.dims):
            roles[name] = role
    if pairs and not {"diagnostic", "forcing"} <= set(roles.values()):
        raise ClimopError(
            "Data without times needs a sample axis, with input and output fields. Name the "
            f"outputs with --variables; the others ({', '.join(available)}) are inputs."
        )
    if not pairs and "prognostic" not in roles.values():
        maps = [n for n in roles if roles[n] == "forcing" and select_field(ds, n).ndim > 1]
        if not maps or config.forcing is not None:
            raise ClimopError("The data has no field to predict. Name one in data.prognostic.")
        roles |= dict.fromkeys(maps, "prognostic")
    return dict(sorted(roles.items(), key=lambda item: ROLES.index(item[1])))
