"""An input, read and ready: its values, its mask, and the bank that its file and the config call for."""

import dataclasses
import functools
import json
from pathlib import Path
from typing import Any

import numpy as np

import jscat
from jscat.io.field import Field
from jscat.io.files import read_field, split_suffix
from jscat.runs.config import BankOptions, File, Source
from jscat.runs.jobs import Job
from jscat.synthesis.target import check_suits

_GRID_KEYS = ("kind", "taps", "boundary", "wavelet", "per_octave", "spacing", "oversampling")
_SPHERE_KEYS = ("ordering", "spin")


@dataclasses.dataclass(frozen=True)
class Subject:
    """`field` says how to write samples. It has no values if the input is a stored target."""

    field: Field
    target: jscat.Target
    bank: jscat.Bank
    mask: np.ndarray | None = None

    @property
    def has_values(self) -> bool:
        return self.field.values.size > 0


def read_subject(job: Job) -> Subject:
    source, options = job.source, job.config.bank
    if source.ordering and options.ordering and source.ordering != options.ordering:
        raise ValueError("the input and the bank are given different orderings.")
    ordering = source.ordering or options.ordering
    if split_suffix(Path(source.path))[1] == ".nc":
        return _stored(job, ordering)
    field = _dataset(source) if source.dataset else read_field(job.resolve(source.path), source.field, ordering)
    axes = source.axes or _evident_axes(field, options)
    if len(axes) != field.values.ndim or (field.nside and axes.count("space") != 1):
        raise ValueError(f"`axes: {axes}` does not fit its shape {field.values.shape}.")
    if field.nside:
        settings = {
            "geometry": "healpix",
            "nside": field.nside,
            "ordering": field.ordering,
            "spin": 2 * field.polarised,
        }
    else:
        settings = {"geometry": "fourier", "shape": field.values.shape[axes.index("space") :]}
    bank = build_bank(settings | _chosen(options, settings), field.pixels)
    mask = read_weights(job, job.config.mask, field)
    return Subject(field, jscat.describe(field.values, bank, mask, channels="channel" in axes), bank, mask)


def _dataset(source: Source) -> Field:
    make = getattr(jscat.datasets, str(source.dataset))
    if source.dataset == "cosmic_sky":
        nside = source.nside or 64
        return Field(make(nside, source.seed), ".fits", ("DENSITY",), "ring", nside)
    if source.shape is None:
        return Field(make(seed=source.seed))
    return Field(make(source.shape[0] if source.dataset == "intermittent_series" else source.shape, source.seed))


def _stored(job: Job, ordering: str | None) -> Subject:
    target = jscat.load(job.resolve(job.source.path))
    if isinstance(target, jscat.Generator):
        raise ValueError("it holds a generator, which scripts draw from: jscat.load(path).draw(key, shape).")
    if not isinstance(target, jscat.Target):
        raise ValueError("it holds statistics but no target. Save the result of jscat.describe instead.")
    if job.config.mask or job.config.regions or job.config.given:
        raise ValueError("it is measured already, so `mask`, `regions` and `given` have no map to act on.")
    settings = json.loads(target.bank_settings)
    if settings.get("wavelet") == "custom":
        raise ValueError("it was described with a wavelet of your own, which only a script can supply.")
    bank = build_bank(settings | _chosen(job.config.bank, settings) | ({"ordering": ordering} if ordering else {}))
    check_suits(target, bank)
    if "nside" not in settings:
        return Subject(Field(np.empty(0)), target, bank)
    # FITS holds neither complex values nor an axis of channels that is not a list of columns.
    suffix = ".npy" if target.units.form.is_complex else ".fits"
    return Subject(Field(np.empty(0), suffix, (), ordering or settings["ordering"], settings["nside"]), target, bank)


def _evident_axes(field: Field, options: BankOptions) -> list[Any]:
    shape = field.values.shape
    if len(field.names) > 1:
        return ["channel", "space"]
    if field.nside:
        evident = len(shape) == 1
    else:
        per_axis = max(len(options.boundary or ()), len(options.spacing or ())) == len(shape)
        is_plane, is_cube = len(shape) == 2, shape == shape[:1] * 3
        evident = per_axis or len(shape) == 1 or ((is_plane or is_cube) and min(shape, default=0) >= 8)
    if not evident:
        raise ValueError(
            f"its shape is {shape}, and an axis could be batch, channel or space. Name each in the input, as in "
            f"`{{path: ..., axes: [{', '.join(['batch'] + ['space'] * (len(shape) - 1))}]}}`."
        )
    return ["space"] * len(shape)


def _chosen(options: BankOptions, settings: dict[str, Any]) -> dict[str, Any]:
    chosen = options.model_dump(exclude_none=True)
    on_sphere = "nside" in settings
    if stray := [key for key in (_GRID_KEYS if on_sphere else _SPHERE_KEYS) if key in chosen]:
        raise ValueError(f"it is {'a' if on_sphere else 'no'} HEALPix map, so `bank.{stray[0]}` does not apply.")
    if on_sphere and chosen.get("ordering", settings["ordering"]) != settings["ordering"] and "scales" not in settings:
        raise ValueError(f"it is in {settings['ordering']} ordering.")
    if "kind" in chosen:
        chosen["geometry"] = chosen.pop("kind")
    if "scales" in settings and chosen.get("geometry", settings["geometry"]) != settings["geometry"]:
        raise ValueError(f"it was described with a {settings['geometry']} bank.")
    return {key: value[0] if isinstance(value, list) and len(value) == 1 else value for key, value in chosen.items()}


def build_bank(settings: dict[str, Any], pixels: np.ndarray | None = None) -> jscat.Bank:
    if pixels is None:
        return _shared_bank(json.dumps(settings, sort_keys=True))
    return jscat.healpix_bank(pixels=pixels, **{k: v for k, v in settings.items() if k != "geometry"})


@functools.lru_cache(maxsize=2)
def _shared_bank(text: str) -> jscat.Bank:
    settings = json.loads(text)
    return getattr(jscat, f"{settings.pop('geometry')}_bank")(**settings)


def read_weights(job: Job, file: File | None, like: Field) -> np.ndarray | None:
    """A mask or regions, in the ordering and on the pixels of the input."""
    if file is None:
        return None
    path = job.resolve(file.path)
    try:
        if like.nside and split_suffix(path)[1] == ".npy" and not file.ordering:
            raise ValueError("give its `ordering` too, as in `{path: ..., ordering: ring}`.")
        read = read_field(path, file.field, file.ordering)
        if read.nside != like.nside or read.pixels is not None:
            raise ValueError("it must cover the whole of the same grid or sky as the input.")
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from error
    weights = np.ma.filled(read.values, 0)
    if read.ordering != like.ordering:
        import healpy

        convert = healpy.nest2ring if read.ordering == "ring" else healpy.ring2nest
        weights = weights[..., convert(like.nside, np.arange(weights.shape[-1]))]
    return weights if like.pixels is None else weights[..., like.pixels]
