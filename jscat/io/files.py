"""Reading and writing fields, by the file's suffix."""

import dataclasses
import os
from pathlib import Path

import numpy as np

from jscat.io.atomic import replacing
from jscat.io.field import Choice, Field, check_nside
from jscat.statistics.inputs import as_numbers, is_missing

_FITS = (".fits", ".fit", ".fts")


def split_suffix(path: Path) -> tuple[str, str]:
    """A file's stem, and its format's suffix in lower case, without any `.gz`."""
    plain = path.with_suffix("") if path.suffix.lower() == ".gz" else path
    return plain.stem, plain.suffix.lower()


def read_field(path: str | os.PathLike, field: Choice = None, ordering: str | None = None) -> Field:
    """Read a `.npy` array or a HEALPix FITS map. NaN, infinite and UNSEEN values are masked.

    Args:
        field: which columns of a FITS map, by name or number. Needed if it has several.
        ordering: "ring" or "nested", for a HEALPix map whose file does not say.
    """
    path = Path(path)
    suffix = split_suffix(path)[1]
    if suffix in _FITS:
        from jscat.io import healpix_fits

        read = healpix_fits.read(path, field, ordering)
    elif suffix == ".npy":
        if field is not None:
            raise ValueError("a .npy file holds one array, so there is no `field` to choose.")
        # Mapping checks the header against the file's size before anything is allocated.
        try:
            values = np.array(np.lib.format.open_memmap(path, "r"))
        except ValueError as error:
            raise ValueError(f"it is no whole .npy file of numbers ({error}).") from error
        read = Field(
            values,
            ordering=ordering,
            nside=check_nside(values.shape[-1]) if ordering and values.ndim else None,
        )
    else:
        raise ValueError(f"{suffix or 'no suffix'} is not a format that jscat reads: use .npy or HEALPix .fits.")
    values = as_numbers("The file", read.values)
    missing = is_missing(np.ma.getdata(values)) | np.ma.getmask(values)
    if not missing.any():
        return dataclasses.replace(read, values=values)
    note = f"{missing.sum()} of {missing.size} values are missing (NaN, infinite or UNSEEN) and are masked"
    return dataclasses.replace(read, values=np.ma.array(values, mask=missing), notes=(*read.notes, note))


def write_field(path: str | os.PathLike, values: np.ndarray, like: Field | None = None) -> None:
    """Write `values` as `.npy`, or as HEALPix FITS with the ordering, units and coordinates of `like`."""
    suffix = split_suffix(Path(path))[1]
    if suffix != ".npy" and (suffix not in _FITS or like is None or like.ordering is None):
        raise ValueError(f"Cannot write {path}: use .npy, or .fits with `like` set to a HEALPix field.")
    with replacing(path) as draft:
        if suffix == ".npy" or like is None:
            with draft.open("wb") as file:
                np.save(file, values, allow_pickle=False)
        else:
            from jscat.io import healpix_fits

            healpix_fits.write(draft, values, like)
