"""Pictures of fields, statistics and banks. Each function draws on the axes that it is given and returns them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from jscat.banks.base import Bank
from jscat.statistics.coverage import frequency_coverage


def _axes(ax: Axes | None) -> Axes:
    if ax is not None:
        return ax
    from matplotlib import pyplot

    return pyplot.subplots()[1]


def _picture(field: Any, ordering: str | None, pixels: Any, nside: int | None) -> np.ndarray:
    """A series or an image: a plane as it is, the middle slice of a cube, or a sphere in Mollweide's projection."""
    values = np.ma.filled(np.ma.asarray(field).real.astype(float), np.nan)
    if ordering is None:
        return values[len(values) // 2] if values.ndim == 3 else values
    import healpy

    nside = nside or healpy.npix2nside(values.size)
    if pixels is not None:
        sky = np.full(12 * nside**2, np.nan)
        sky[pixels] = values
        values = sky
    projection = healpy.projector.MollweideProj(xsize=800)
    image = projection.projmap(values, lambda *v: healpy.vec2pix(nside, *v, nest=ordering == "nested"))
    return np.where(np.isfinite(image), image, np.nan)


def fields(
    maps: Sequence[Any],
    axes: Sequence[Axes] | None = None,
    *,
    titles: Sequence[str] = (),
    ordering: str | None = None,
    pixels: Any = None,
    nside: int | None = None,
) -> Sequence[Axes]:
    """Fields side by side, on the colour scale of the first. HEALPix maps need their `ordering`, and parts
    of the sky their `pixels` and `nside`. A cube shows its middle slice, and a complex field its real part."""
    if axes is None:
        from matplotlib import pyplot

        axes = list(pyplot.subplots(1, len(maps), figsize=(4 * len(maps), 4), squeeze=False)[1][0])
    pictures = [_picture(field, ordering, pixels, nside) for field in maps]
    low, high = np.nanquantile(pictures[0], (0.005, 0.995))
    for ax, picture in zip(axes, pictures, strict=True):
        if picture.ndim == 1:
            ax.plot(picture, linewidth=0.4)
            ax.sharey(axes[0])
        else:
            ax.imshow(picture, vmin=low, vmax=high, origin="lower", cmap="magma")
            ax.set_axis_off()
    for ax, title in zip(axes, titles, strict=False):
        ax.set_title(title, parse_math=False)
    if pictures[0].ndim == 2:
        axes[-1].figure.colorbar(axes[-1].images[0], cax=axes[-1].inset_axes((1.02, 0.1, 0.03, 0.8)))
    return axes


def by_scale(values: Any, ax: Axes | None = None, *, errors: Any = None, **style: Any) -> Axes:
    """Coefficients shaped (scale, orientation), such as `s.s1`, with a run of orientations at each scale."""
    ax = _axes(ax)
    scales, count = np.shape(values)
    places = np.arange(scales)[:, None] + 0.7 * ((np.arange(count + 1) + 0.5) / count - 0.5)

    def runs(array: Any) -> np.ndarray:
        return np.column_stack([np.real(array), np.full(scales, np.nan)]).ravel()

    ax.errorbar(places.ravel(), runs(values), None if errors is None else runs(errors), fmt=".-", **style)
    ax.set(xlabel="scale j, by orientation", xticks=range(0, scales, -(-scales // 12)))
    return ax


def coverage(bank: Bank, ax: Axes | None = None) -> Axes:
    """How well a bank's wavelets cover the frequencies: each scale, their sum, and its range over directions."""
    ax = _axes(ax)
    cover = frequency_coverage(bank)
    ax.semilogx(cover.wavenumber, cover.by_scale.T, color="grey", linewidth=0.7)
    ax.semilogx(cover.wavenumber, cover.mean, label="sum")
    ax.fill_between(cover.wavenumber, cover.least, cover.most, alpha=0.3, label="range over directions")
    ax.set(xlabel=next(iter(bank.wavelets.scale_labels())), ylabel="Σ |ψ̂|²")
    ax.legend()
    return ax
