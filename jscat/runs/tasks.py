"""What each task computes and writes for one input."""

import functools
import importlib
import json
import threading
import zlib
from typing import Any

import jax
import numpy as np
import optax

import jscat
from jscat.io.files import write_field
from jscat.runs.config import Optimizer
from jscat.runs.jobs import Job
from jscat.runs.subject import Subject, build_bank, read_weights

_WRITERS = ("xarray", "h5netcdf", "h5py", "matplotlib.figure", "matplotlib.backends.backend_agg")


def statistics(job: Job, subject: Subject) -> dict[str, Any]:
    from jscat.runs.report import write_report

    jscat.save(job.folder / "statistics.nc", subject.target)
    if (regions := read_weights(job, job.config.regions, subject.field)) is not None:
        measure = jscat.cross_covariance if subject.target.units.form.channels else jscat.covariance
        jscat.save(job.folder / "regions.nc", measure(subject.field.values, subject.bank, subject.mask, regions))
    write_report(job.folder / "report.png", job.name, subject)
    return {"status": "done"}


def synthesize(job: Job, subject: Subject) -> dict[str, Any]:
    config, bank = job.config, subject.bank
    if config.shape:
        if subject.field.nside:
            raise ValueError("it is a HEALPix map, so `shape` does not apply.")
        bank = build_bank(json.loads(bank.settings) | {"shape": config.shape, "scales": config.bank.scales})
    values = subject.field.values
    if config.given and (values.ndim != len(bank.shape) + 1 or max(config.given) >= len(values)):
        raise ValueError(f"`given: {config.given}` needs one field with those channels, not shape {values.shape}.")
    options = {"steps": config.steps} if config.steps else {}
    # Compiling leaves Python idle, which is time enough to import what the report and statistics.nc need.
    importer = threading.Thread(target=lambda: [importlib.import_module(name) for name in _WRITERS])
    importer.start()
    results = []
    for number in range(config.samples):
        results.append(
            jscat.synthesize(
                subject.target,
                bank,
                # The name, not the place in the list, so that other inputs do not change this one's samples.
                key=jax.random.fold_in(jax.random.key(config.seed), zlib.crc32(job.name.encode())),
                samples=[number],
                given={channel: values[channel] for channel in config.given or ()},
                bounds=config.bounds and (config.bounds[0], config.bounds[1]),
                weights=dict(config.weights),
                optimizer=_optimizer(config.optimizer),
                **options,
            )
        )
        write_field(job.folder / f"sample_{number:03d}{subject.field.suffix}", results[-1].fields[0], subject.field)
        # The report shows only the first few, and a long run must not hold them all.
        if number >= 3:
            results[-1] = jscat.Result(np.empty(0), results[-1].status, results[-1].history, results[-1].steps)
    importer.join()
    from jscat.runs.report import write_report

    jscat.save(job.folder / "statistics.nc", subject.target)
    write_report(job.folder / "report.png", job.name, subject, bank, results)
    samples = [
        {
            "status": r.status[0],
            "advice": r.status[0].advice,
            "steps": r.steps[0],
            "loss": _finite(r.history[0, -1]),
        }
        for r in results
    ]
    failed = any(r.status[0] == jscat.Status.NON_FINITE for r in results)
    return {"status": "failed" if failed else "done", "samples": samples}


def _finite(number: float) -> float | None:
    return float(number) if np.isfinite(number) else None


@functools.cache
def _optimizer(options: Optimizer) -> optax.GradientTransformation:
    """Cached, as a new optimiser would compile the loop anew."""
    return optax.adam(options.learning_rate) if options.name == "adam" else jscat.lbfgs(options.memory)


TASKS = {"statistics": statistics, "synthesize": synthesize}
