"""What each task computes and writes for one input."""

import functools
import importlib
import json
import zlib
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import numpy as np
import optax
from jaxtyping import PRNGKeyArray

import jscat
from jscat.io.files import write_field
from jscat.runs.config import Optimizer
from jscat.runs.jobs import Job
from jscat.runs.subject import Subject, build_bank, read_weights

_SHOWN = 3
_WRITERS = ("xarray", "h5netcdf", "h5py", "matplotlib.figure", "matplotlib.backends.backend_agg")


def statistics(job: Job, subject: Subject) -> dict[str, Any]:
    if (regions := read_weights(job, job.config.regions, subject.field)) is not None:
        measure = jscat.cross_covariance if subject.target.units.form.channels else jscat.covariance
        jscat.save(job.folder / "regions.nc", measure(subject.field.values, subject.bank, subject.mask, regions))
    _write_summary(job, subject, subject.bank, [], [])
    return {"status": "done"}


def synthesize(job: Job, subject: Subject) -> dict[str, Any]:
    config, bank, values = job.config, _sample_bank(job, subject), subject.field.values
    if config.given and (values.ndim != len(bank.shape) + 1 or max(config.given) >= len(values)):
        raise ValueError(f"`given: {config.given}` needs one field with those channels, not shape {values.shape}.")
    options = config.model_dump(include={"steps", "bounds", "weights"}, exclude_none=True)
    options |= {"given": {c: values[c] for c in config.given or ()}, "optimizer": _optimizer(config.optimizer)}
    shown, histories, endings = [], [], []
    with ThreadPoolExecutor(1) as spare:
        # Compiling leaves Python idle, which is time enough to import what writing the results needs.
        spare.map(importlib.import_module, _WRITERS)
        for number in range(config.samples):
            result = jscat.synthesize(subject.target, bank, key=_key(job), samples=[number], **options)
            shown += _write_sample(job, subject, number, result.fields[0])
            histories.append(result.history[0])
            status, loss = result.status[0], _finite(result.history[0, -1])
            endings.append({"status": status, "advice": status.advice, "steps": result.steps[0], "loss": loss})
    _write_summary(job, subject, bank, shown, histories)
    failed = any(ending["status"] == jscat.Status.NON_FINITE for ending in endings)
    return {"status": "failed" if failed else "done", "samples": endings}


def generate(job: Job, subject: Subject) -> dict[str, Any]:
    config, bank = job.config, _sample_bank(job, subject)
    options = config.model_dump(include={"steps", "weights"}, exclude_none=True) | dict(config.network)
    training, drawing = jax.random.split(_key(job))
    generator = jscat.train_generator(subject.target, subject.bank, key=training, **options)
    jscat.save(job.folder / "generator.nc", generator)
    shown = []
    for number in range(config.samples):
        shown += _write_sample(job, subject, number, generator.draw(jax.random.fold_in(drawing, number), bank.shape)[0])
    _write_summary(job, subject, bank, shown, [generator.history])
    return {"status": "done", "loss": _finite(generator.history[-1])}


def _key(job: Job) -> PRNGKeyArray:
    """From the input's name, not its place in the list, so that other inputs do not change its samples."""
    return jax.random.fold_in(jax.random.key(job.config.seed), zlib.crc32(job.name.encode()))


def _sample_bank(job: Job, subject: Subject) -> jscat.Bank:
    if job.config.shape is None:
        return subject.bank
    if subject.field.nside or len(job.config.shape) != len(subject.bank.shape):
        raise ValueError(f"`shape: {job.config.shape}` needs an input on a grid with as many axes.")
    if tuple(job.config.shape) == subject.bank.shape:
        return subject.bank
    return build_bank(json.loads(subject.bank.settings) | {"shape": job.config.shape, "scales": job.config.bank.scales})


def _write_sample(job: Job, subject: Subject, number: int, sample: np.ndarray) -> list[np.ndarray]:
    """Returns the sample if the report will show it: a long run must not hold them all."""
    write_field(job.folder / f"sample_{number:03d}{subject.field.suffix}", sample, subject.field)
    return [sample] * (number < _SHOWN)


def _write_summary(job: Job, subject: Subject, bank: jscat.Bank, samples: list, histories: list) -> None:
    from jscat.runs.report import write_report

    jscat.save(job.folder / "statistics.nc", subject.target)
    write_report(job.folder / "report.png", job.name, subject, bank, samples, histories)


def _finite(number: float) -> float | None:
    return float(number) if np.isfinite(number) else None


@functools.cache
def _optimizer(options: Optimizer) -> optax.GradientTransformation:
    """Cached, as a new optimiser would compile the loop anew."""
    return optax.adam(options.learning_rate) if options.name == "adam" else jscat.lbfgs(options.memory)


TASKS = {"statistics": statistics, "synthesize": synthesize, "generate": generate}
