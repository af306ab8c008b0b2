"""The inputs that a config names, each with its own output folder."""

import collections
import dataclasses
import glob
import hashlib
import json
import os
from pathlib import Path
from typing import Any

from jscat.io.files import split_suffix
from jscat.runs.config import Config, Source
from jscat.runs.parse import ConfigError


@dataclasses.dataclass(frozen=True)
class Job:
    """One input. Relative paths in `config` start from `base`."""

    name: str
    source: Source
    config: Config
    base: Path

    def resolve(self, path: str) -> Path:
        return self.base / Path(path).expanduser()

    @property
    def folder(self) -> Path:
        return self.resolve(self.config.output) / self.name

    @property
    def files(self) -> list[Path]:
        named = (self.source, self.config.mask, self.config.regions)
        return [self.resolve(file.path) for file in named if file and file.path]

    def settings(self) -> dict[str, Any]:
        return self.config.model_dump(mode="json") | {"input": self.source.model_dump(mode="json", exclude_unset=True)}

    def fingerprint(self) -> str:
        """Changes with anything that would change the results."""
        digest = hashlib.sha256(json.dumps(self.settings() | {"output": None}, sort_keys=True).encode())
        for path in self.files:
            with path.open("rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
        return digest.hexdigest()


def plan_jobs(config: Config, base: Path) -> list[Job]:
    probe = Job("", config.input[0], config, base)
    for extra in (config.mask, config.regions):
        if extra and not probe.resolve(extra.path).is_file():
            raise ConfigError(f"There is no file {probe.resolve(extra.path)}.")
    sources = {s.model_dump_json(): s for source in config.input for s in _expand(source, probe)}.values()
    for source in sources:
        # Other formats may say where their domain ends; these cannot.
        is_grid = source.dataset not in (None, "cosmic_sky") or split_suffix(Path(source.path))[1] == ".npy"
        if is_grid and not (config.bank.boundary or config.bank.ordering or source.ordering):
            raise ConfigError(
                f"{source.dataset or source.path} needs `bank: {{boundary: periodic}}` or `open`; or, if it is a "
                "HEALPix map, `ordering: ring` or `nested`. A wrong guess would give plausible, wrong numbers."
            )
    names = [source.dataset or split_suffix(Path(source.path))[0] for source in sources]
    repeats = collections.Counter(name.casefold() for name in names)
    return [
        Job(name if repeats[name.casefold()] == 1 else f"{name}-{_tag(source)}", source, config, base)
        for name, source in zip(names, sources, strict=True)
    ]


def _tag(source: Source) -> str:
    return hashlib.sha256(source.model_dump_json(exclude_unset=True).encode()).hexdigest()[:8]


def _expand(source: Source, probe: Job) -> list[Source]:
    if source.dataset or not glob.has_magic(source.path) or probe.resolve(source.path).exists():
        return [source]
    found = sorted(glob.glob(os.path.expanduser(source.path), root_dir=probe.base, recursive=True))
    # A second run must not take the first one's samples for inputs.
    output = probe.resolve(probe.config.output).resolve()
    found = [
        path
        for path in found
        if probe.resolve(path).resolve().parent.parent != output
        or not probe.resolve(path).with_name("run.json").exists()
    ]
    if not found:
        raise ConfigError(f"No file matches {probe.resolve(source.path)}.")
    return [source.model_copy(update={"path": path}) for path in found]
