"""Running every job of a config, so that one failure costs only its own input and no earlier result is lost."""

import collections
import contextlib
import importlib.metadata
import json
import os
import platform
import re
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax

from jscat.io.atomic import replacing
from jscat.runs.config import Config
from jscat.runs.jobs import Job, plan_jobs
from jscat.runs.subject import read_subject
from jscat.runs.tasks import TASKS

_OUTPUT = re.compile(r"run\.json|report\.png|(statistics|regions|generator)\.nc|sample_\d{3,}\.(npy|fits)")


def run_config(config: Config, base: Path, overwrite: bool, say: Callable[[str], None]) -> int:
    """Run all jobs, and return how many failed."""
    jobs = plan_jobs(config, base)
    _configure_jax(config)
    failures = 0
    for job in jobs:
        try:
            say(f"{job.name}: {_run_job(job, jobs, overwrite, say)}")
        except Exception as error:  # Readers fail on damaged files in ways of their own.
            failures += 1
            reason = f"{error.strerror}: {error.filename}" if isinstance(error, OSError) and error.filename else error
            say(f"Error: {job.source.path or job.name}: {reason}")
    return failures


def _configure_jax(config: Config) -> None:
    """The command owns its process, so unlike the library it may change JAX's settings."""
    if config.bank.dtype == "float64":
        jax.config.update("jax_enable_x64", True)
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "jscat")
    # The cache holds machine code, so it is used only where nobody else can write.
    with contextlib.suppress(OSError):
        cache.mkdir(0o700, parents=True, exist_ok=True)
        if (
            cache.stat().st_mode & 0o022 == 0
            and os.access(cache, os.W_OK)
            and "JAX_COMPILATION_CACHE_DIR" not in os.environ
        ):
            jax.config.update("jax_compilation_cache_dir", str(cache))
            jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)


def _run_job(job: Job, jobs: list[Job], overwrite: bool, say: Callable[[str], None]) -> str:
    began = time.monotonic()
    fingerprint = job.fingerprint()
    earlier = [path for path in job.folder.glob("*") if _OUTPUT.fullmatch(path.name)]
    record_path = job.folder / "run.json"
    if set(earlier) - {record_path} and not overwrite:
        record = json.loads(record_path.read_bytes()) if record_path.exists() else {}
        if record.get("fingerprint") != fingerprint:
            raise ValueError(
                f"{job.folder} holds results of another config or input. Choose another `output`, or pass --overwrite."
            )
        if record["status"] == "done":
            return f"already done, in {job.folder}"
    if earlier and {path.resolve() for path in earlier} & {path.resolve() for other in jobs for path in other.files}:
        raise ValueError(f"writing to {job.folder} would replace an input. Choose another `output`.")

    subject = read_subject(job)
    for note in subject.field.notes:
        say(f"{job.name}: {note}")
    record = {
        "status": "running",
        "config": job.settings(),
        "bank": json.loads(subject.bank.settings),
        "notes": subject.field.notes,
        "fingerprint": fingerprint,
        "versions": {name: importlib.metadata.version(name) for name in ("jscat", "jax", "optax", "numpy")}
        | {"python": platform.python_version()},
        "device": jax.devices()[0].device_kind,
        "times": {"describe": time.monotonic() - began},
    }
    for path in earlier:
        path.unlink()
    _write_record(record_path, record)
    try:
        record |= TASKS[job.config.task](job, subject)
    except Exception as error:
        record |= {"status": "failed", "error": str(error)}
        raise
    finally:
        record["times"]["total"] = time.monotonic() - began
        _write_record(record_path, record)
    if record["status"] == "failed":
        raise ValueError(f"the loss was not finite; see {record_path}.")
    endings = collections.Counter(sample["status"] for sample in record.get("samples", ()))
    summary = "".join(f", {count} {status.replace('_', ' ')}" for status, count in endings.items())
    return f"done in {record['times']['total']:.1f} s{summary}; see {job.folder / 'report.png'}"


def _write_record(path: Path, record: dict[str, Any]) -> None:
    with replacing(path) as draft:
        draft.write_text(json.dumps(record, indent=2) + "\n", encoding="utf-8")
