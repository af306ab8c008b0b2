"""`report.png`: the input beside the first samples, with their statistics and the loss."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator

import jscat
from jscat import plot
from jscat.io.atomic import replacing
from jscat.runs.subject import Subject
from jscat.synthesis.summary import quantile_levels

# One for each channel that is shown.
_LINES = ("-", "--", ":")


def write_report(
    path: Path, name: str, subject: Subject, bank: jscat.Bank, samples: Sequence, histories: Sequence
) -> None:
    target = subject.target.member(0)
    form = target.units.form
    maps = {f"sample {n}": field for n, field in enumerate(samples)}
    described = {"target": target} | {
        label: jscat.describe(field, bank, channels=form.channels) for label, field in maps.items()
    }
    if subject.has_values:
        values = subject.field.values
        hidden = False if subject.mask is None else np.broadcast_to(subject.mask == 0, values.shape)
        maps = {"target": np.ma.array(values, mask=hidden)[(0,) * len(subject.target.ensemble_shape)]} | maps

    rows = min(len(next(iter(maps.values()))) if form.channels else 1, len(_LINES)) if maps else 0
    figure = Figure((15, 3.6 * (rows + 2)), dpi=90)
    grid = figure.add_gridspec(rows + 2, 12, left=0.05, right=0.94, top=0.93, bottom=0.05, hspace=0.35, wspace=1.6)
    figure.suptitle(f"{name}: {target.wavelets}", parse_math=False)
    field, width = subject.field, 12 // max(2, len(maps))
    for row in range(rows):
        channel = f", {field.names[row] if field.names else f'channel {row}'}" if form.channels else ""
        plot.fields(
            [values[row] if form.channels else values for values in maps.values()],
            [figure.add_subplot(grid[row, n * width : (n + 1) * width]) for n in range(len(maps))],
            titles=[label + channel for label in maps],
            ordering=field.ordering,
            pixels=field.pixels,
            nside=field.nside,
        )
    panels = (figure.add_subplot(grid[rows + n // 3, 4 * (n % 3) : 4 * (n % 3 + 1)]) for n in range(6))
    for draw in (_spectrum, _distribution, _power, _sparsity):
        ax = next(panels)
        for n, (label, description) in enumerate(described.items()):
            draw(
                ax,
                description,
                {"color": f"C{n - 1}" if n else "black", "linewidth": 1 if n else 2.5, "label": label},
            )
        if draw is _spectrum:
            ax.legend(*(items[:6] for items in ax.get_legend_handles_labels()), fontsize="x-small")
    if samples:
        _second_layer(next(panels), list(described.values()))
        _loss(next(panels), histories)
    for ax in figure.axes:
        # Minor ticks are most of the time that a logarithmic axis takes to draw.
        ax.xaxis.set_minor_locator(NullLocator())
        ax.yaxis.set_minor_locator(NullLocator())
    with replacing(path) as draft:
        figure.savefig(draft, pil_kwargs={"compress_level": 1})


def _spectrum(ax: Axes, target: jscat.Target, style: dict[str, Any]) -> None:
    scale = target.units.scale[: len(_LINES), None]
    if target.detail is None:
        k, power, names = target.bands, np.einsum("ccb->cb", target.summary.spectrum), ("wavenumber", "P(k)")
    else:
        k, power, names = tuple(np.arange(2.0, target.detail.shape[-1])), target.detail[:, 2:], ("multipole ℓ", "C_ℓ")
    kinds = ["TT", "EE", "BB"][-len(power) :] if target.wavelets.spin else [f"channel {c}" for c in range(len(_LINES))]
    for line, kind, values in zip(_LINES, kinds, power[: len(_LINES)] * scale**2, strict=False):
        label = f"{style['label']}, {kind}" if len(power) > 1 else style["label"]
        ax.loglog(k, np.where(values > 0, values, 1e-300), line, **style | {"label": label})
    ax.set(xlabel=names[0], title=f"spectrum {names[1]}")


def _distribution(ax: Axes, target: jscat.Target, style: dict[str, Any]) -> None:
    edges = target.units.offset[0] + target.units.scale[0] * target.quantiles[0].astype(float)
    shares = np.diff(quantile_levels(int(np.prod(target.units.form.shape))))
    ax.stairs(
        shares / np.maximum(np.diff(edges), 1e-3 * target.units.scale[0] + 1e-30),
        edges,
        baseline=None,
        **style,
    )
    ax.set(yscale="log", xlabel="value", title="histogram (density)")


def _first_channel(target: jscat.Target) -> tuple[np.ndarray, np.ndarray]:
    s: Any = target.summary.scattering
    s1, s2 = (np.real(values if s.pairs is None else values[0]).astype(float) for values in (s.s1, s.s2))
    return s1, np.where(np.reshape(s.valid, (-1, len(s1)))[0, :, None], s2 + 1e-30, np.nan)


def _power(ax: Axes, target: jscat.Target, style: dict[str, Any]) -> None:
    plot.by_scale(_first_channel(target)[1] * (target.units.scale[0] ** 2 or 1), ax, **style).set(
        yscale="log", title="s2"
    )


def _sparsity(ax: Axes, target: jscat.Target, style: dict[str, Any]) -> None:
    s1, s2 = _first_channel(target)
    plot.by_scale(s1**2 / s2, ax, **style).set(title="s1² / s2 (π/4 if Gaussian)")


def _second_layer(ax: Axes, described: Sequence[jscat.Target]) -> None:
    valid = np.reshape(described[0].summary.scattering.valid, (-1, len(described[0].wavelets.wavenumbers)))[0]
    common = min(np.append(valid, False).argmin(), len(described[1].wavelets.wavenumbers))

    def numbers(target: jscat.Target) -> np.ndarray:
        s = target.summary.scattering
        labels = s.labels()
        chosen = s.normalized(s).flatten()[np.isin(labels["kind"], ("s3", "s4")) & (labels["scale"] < common)]
        return chosen[:: 1 + len(chosen) // 20000]

    wanted = numbers(described[0])
    for n, sample in enumerate(described[1:]):
        ax.plot(wanted, numbers(sample), ".", markersize=2, color=f"C{n}")
    ax.axline((0, 0), slope=1, color="black", linewidth=0.5)
    ax.set(xlabel="target", ylabel="sample", title="s3 and s4, normalised")


def _loss(ax: Axes, histories: Sequence[np.ndarray]) -> None:
    for history in histories:
        ax.semilogy(history + 1e-30, linewidth=1)
    ax.set(xlabel="step", title="loss")
