"""The model folder: ``model.json`` and ``weights.safetensors``. Loading it runs no code."""

import hashlib
import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save

from climop.data.store.chunks import replace_file
from climop.data.times import format_duration
from climop.emulator.spec import FORMAT_VERSION, ROLES, Spec
from climop.emulator.step import Emulator
from climop.errors import ClimopError, suggest

SPEC_FILE, WEIGHTS_FILE = "model.json", "weights.safetensors"
BUNDLED = Path(__file__).parents[1] / "assets" / "models"
MAX_SPEC_BYTES = 10_000_000
# Settings that a model's file may lack. They enter its hash only if set, because runs record it.
_ADDED: dict[str, Any] = {
    **dict.fromkeys(("plane", "unfolded", "inflation"), True),
    "model": {"inner_points", "patch", "nodes", "options"},
    "step": {"climate", "clip"},
}


def _folder(model: str | Path) -> Path:
    """Find a model; a folder of the user's comes before a bundled name."""
    bundled = {path.parent.name: path.parent for path in sorted(BUNDLED.glob(f"*/{SPEC_FILE}"))}
    folder = Path(model).expanduser()
    if (folder / SPEC_FILE).is_file():
        return folder
    if str(model).lower() in bundled:
        return bundled[str(model).lower()]
    if folder.is_dir():
        raise ClimopError(
            f"{folder} has no {SPEC_FILE}. If its training was interrupted, repeat that command."
        )
    raise ClimopError(
        f"'{model}' is no model folder or bundled model. {suggest(str(model), bundled)}"
    )


def read_spec(model: str | Path) -> Spec:
    """Read the description of a model, without its weights."""
    path = _folder(model) / SPEC_FILE
    if path.stat().st_size > MAX_SPEC_BYTES:
        raise ClimopError(f"{path} is over {MAX_SPEC_BYTES:,} bytes, too large for a model's.")
    try:
        values = json.loads(path.read_bytes())
        version = values["format_version"]
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise ClimopError(f"{path} is damaged or cut short ({error}). Copy it again.") from None
    if version != FORMAT_VERSION:
        raise ClimopError(f"{path} has format {version!r:.20}, which needs a newer climop.")
    return Spec.check(values, str(path))


def load_model(model: str | Path | Emulator = "starter") -> Emulator:
    """Load a bundled model by name, or a model folder. An emulator is returned as it is."""
    if isinstance(model, Emulator):
        return model
    spec, path = read_spec(model), _folder(model) / WEIGHTS_FILE
    try:
        tensors = load_file(path)
    except (SafetensorError, OSError) as error:
        raise ClimopError(f"{path} is missing or cut short ({error}). Copy it again.") from None
    shapes = {name: tuple(tensor.shape) for name, tensor in tensors.items()}

    def compare(expected: Mapping[str, tuple[int, ...]], names: Iterable[str]) -> None:
        for name in (name for name in names if shapes.get(name) != expected.get(name)):
            raise ClimopError(f"{path} does not belong to its {SPEC_FILE}: '{name}' differs.")

    def build() -> Emulator:
        emulator = Emulator(spec, degrees)
        expected = {name: tuple(tensor.shape) for name, tensor in emulator.state_dict().items()}
        compare(expected, [*expected, *shapes])
        return emulator

    outputs, degrees = len(spec.outputs), (shapes.get("power") or (0,))[-1]
    compare(
        {"valid": (outputs, *spec.domain.shape), "power": (outputs, degrees)}, ["valid", "power"]
    )
    # A stranger's model is first built without storage, so that only what its file holds is ever
    # allocated. That takes a second, and a network of the user's may need values to be built.
    if spec.model.built_in and path.parent.parent != BUNDLED:
        with torch.device("meta"):
            build()
    with torch.random.fork_rng(devices=[]):
        emulator = build()
    emulator.load_state_dict(tensors)
    return emulator.requires_grad_(False)


def _weights(model: Emulator) -> bytes:
    return save({name: tensor.cpu().contiguous() for name, tensor in model.state_dict().items()})


def save_model(model: Emulator, folder: str | Path) -> None:
    """Write a model. Its description comes last, so a folder that has one is whole."""
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    weights = _weights(model)
    (folder / SPEC_FILE).unlink(missing_ok=True)
    replace_file(folder / WEIGHTS_FILE, weights, sync=True)
    replace_file(folder / SPEC_FILE, model.spec.model_dump_json(indent=1).encode(), sync=True)


def digest(tensor: torch.Tensor) -> str:
    """Return a SHA-256 of a tensor's values."""
    return hashlib.sha256(tensor.cpu().numpy().tobytes()).hexdigest()


def model_hash(model: Emulator) -> str:
    """Return a SHA-256 of everything that decides what a model computes."""
    described = model.spec.model_dump_json(
        exclude={"name": True, "caveats": True, "provenance": True, **_ADDED}
    )
    added = model.spec.model_dump(mode="json", include=_ADDED, exclude_defaults=True)
    described += "".join(json.dumps({key: value}) for key, value in added.items() if value)
    return hashlib.sha256(described.encode() + _weights(model)).hexdigest()


def describe_model(model: str | Path | Emulator) -> dict[str, Any]:
    """Summarise a model for people."""
    emulator = load_model(model)
    spec, network = emulator.spec, emulator.spec.model
    return {
        "name": spec.name,
        "grid": str(spec.domain),
        "step": format_duration(spec.time_step),
        "input_times": spec.step.history,
        **{role: spec.names(role) for role in ROLES if spec.names(role)},
        "network": f"{network.arch}, width {network.width}, depth {network.depth}",
        "parameters": sum(weight.numel() for weight in emulator.network.parameters()),
        "stochastic": emulator.stochastic,
        "season": spec.season,
        **{key: value for key, value in spec.provenance.items() if not isinstance(value, dict)},
        "caveats": " ".join(spec.caveats) or "none",
        "sha256": model_hash(emulator),
    }
