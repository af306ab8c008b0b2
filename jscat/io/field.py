"""A field as read from a file, with what is needed to write another like it."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

Choice = str | int | Sequence[str | int] | None


@dataclasses.dataclass(frozen=True)
class Field:
    """Values, and what their file says of them.

    Attributes:
        values: masked where the file has missing values.
        suffix: the file's format.
        names: the names of the chosen columns. If there are several, they are the first axis.
        ordering, nside: set for a HEALPix map.
        pixels: the ids of a partial-sky map.
        polarised: whether the last two columns are Stokes Q and U, here in healpy's (COSMO) convention.
        header: what the format's writer carries over.
        notes: what a user should be told.
    """

    values: np.ndarray
    suffix: str = ".npy"
    names: tuple[str, ...] = ()
    ordering: str | None = None
    nside: int | None = None
    pixels: np.ndarray | None = None
    polarised: bool = False
    header: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    notes: tuple[str, ...] = ()


def choose(names: Sequence[str], wanted: Choice) -> list[int]:
    """The places of the wanted fields: each a number, a name, or the part of a name before an underscore."""
    listed = ", ".join(f"{place} ({name})" for place, name in enumerate(names))
    if wanted is None and len(names) != 1:
        raise ValueError(f"it holds several fields. Choose one or a list with `field`: {listed}.")
    places = []
    for item in [0] if wanted is None else [wanted] if isinstance(wanted, str | int) else wanted:
        text = str(item).lower()
        found = [p for p, name in enumerate(names) if item == p or text == name.lower()]
        found = found or [p for p, name in enumerate(names) if text == name.lower().split("_")[0]]
        if len(found) != 1:
            raise ValueError(f"it has no single field {item!r}. The fields are {listed}.")
        places += found
    return places


def check_nside(pixels: int) -> int:
    nside = round((pixels / 12) ** 0.5)
    if 12 * nside**2 != pixels:
        raise ValueError(f"it has {pixels} pixels, but a HEALPix map has 12·nside².")
    return nside
