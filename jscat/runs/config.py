"""What a config may say."""

from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator


def _whole(value: Any) -> Any:
    """YAML reads 1e3 as a float."""
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _listed(value: Any) -> Any:
    return value if value is None or isinstance(value, list) else [value]


def _lower(value: Any) -> Any:
    return value.lower() if isinstance(value, str) else value


def _keyed(key: str) -> BeforeValidator:
    """Lets a mapping be written as just its main value."""
    return BeforeValidator(lambda value: {key: value} if isinstance(value, str) else value)


Count = Annotated[int, Field(ge=1), BeforeValidator(_whole)]
Index = Annotated[int, Field(ge=0, lt=2**32), BeforeValidator(_whole)]
Positive = Annotated[float, Field(gt=0)]
Weight = Annotated[float, Field(ge=0)]
Ordering = Annotated[Literal["ring", "nested"], BeforeValidator(_lower)]
Sides = Annotated[list[Count], Field(min_length=1, max_length=3), BeforeValidator(_listed)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, frozen=True, allow_inf_nan=False)


class File(Section):
    path: str
    field: Annotated[list[str | int] | None, Field(min_length=1), BeforeValidator(_listed)] = None
    ordering: Ordering | None = None


class Source(File):
    path: str = ""
    axes: list[Literal["batch", "channel", "space"]] | None = None
    dataset: Literal["cosmic_web", "cosmic_sky", "gaussian_field", "intermittent_series"] | None = None
    shape: Sides | None = None
    nside: Count | None = None
    seed: Index = 0

    @model_validator(mode="after")
    def _one_origin(self) -> Self:
        if bool(self.path) == bool(self.dataset):
            raise ValueError("give either `path` or `dataset`")
        allowed = {"dataset", "seed", "nside" if self.dataset == "cosmic_sky" else "shape"}
        allowed = allowed if self.dataset else {"path", "field", "ordering", "axes"}
        if stray := sorted(self.model_fields_set - allowed):
            raise ValueError(f"`{stray[0]}` does not go with {self.dataset or 'a path'}")
        if self.axes and (self.axes != sorted(self.axes) or self.axes.count("channel") > 1 or "space" not in self.axes):
            raise ValueError("`axes` must list any batch axes, then at most one channel axis, then the space axes")
        return self


class BankOptions(Section):
    kind: Literal["fourier", "stencil"] | None = None
    taps: Literal[3, 5, 7] | None = None
    boundary: Annotated[list[Literal["periodic", "open"]] | None, Field(min_length=1), BeforeValidator(_listed)] = None
    ordering: Ordering | None = None
    scales: Count | None = None
    orientations: Count | None = None
    dtype: Literal["float32", "float64"] | None = None
    wavelet: Literal["morlet", "bump_steerable"] | None = None
    per_octave: Count | None = None
    spacing: Annotated[list[Positive] | None, Field(min_length=1), BeforeValidator(_listed)] = None
    oversampling: Annotated[float, Field(ge=2)] | Literal["exact"] | None = None
    spin: Literal[0, 2] | None = None

    @model_validator(mode="after")
    def _own_settings(self) -> Self:
        foreign = {"wavelet", "per_octave", "spacing", "oversampling"} if self.kind == "stencil" else {"taps"}
        if stray := sorted(self.model_fields_set & foreign):
            raise ValueError(f"`{stray[0]}` does not go with `kind: {self.kind or 'fourier'}`")
        return self


class Network(Section):
    depth: Count = 8
    width: Count = 3


class Weights(Section):
    scattering: Weight = 1.0
    spectrum: Weight = 1.0
    histogram: Weight = 1.0
    tails: Weight = 1.0
    grain: Weight = 1.0
    bulk: Weight = 1.0


class Optimizer(Section):
    name: Literal["lbfgs", "adam"] = "lbfgs"
    learning_rate: Positive = 0.03
    memory: Count = 10

    @model_validator(mode="after")
    def _own_settings(self) -> Self:
        stray = {"lbfgs": "learning_rate", "adam": "memory"}[self.name]
        if stray in self.model_fields_set:
            raise ValueError(f"{self.name} has no `{stray}`")
        return self


class Config(Section):
    task: Literal["statistics", "synthesize", "generate"]
    input: Annotated[list[Annotated[Source, _keyed("path")]], Field(min_length=1), BeforeValidator(_listed)]
    output: Annotated[str, Field(min_length=1)]
    bank: Annotated[BankOptions, BeforeValidator(lambda value: {} if value is None else value)] = BankOptions()
    mask: Annotated[File | None, _keyed("path")] = None
    regions: Annotated[File | None, _keyed("path")] = None
    samples: Count = 1
    seed: Index = 0
    steps: Count | None = None
    shape: Sides | None = None
    given: Annotated[list[Index] | None, BeforeValidator(_listed)] = None
    bounds: Annotated[list[float | None], Field(min_length=2, max_length=2)] | None = None
    weights: Weights = Weights()
    optimizer: Annotated[Optimizer, _keyed("name")] = Optimizer()
    network: Network = Network()

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        low, high = self.bounds or (None, None)
        if low is not None and high is not None and low >= high:
            raise ValueError("the first of `bounds` must lie below the second")
        if self.regions and self.task != "statistics":
            raise ValueError("`regions` goes with the task `statistics`")
        if self.task == "generate" and (stray := sorted(self.model_fields_set & {"bounds", "given", "optimizer"})):
            raise ValueError(f"`{stray[0]}` does not go with the task `generate`")
        if not any(dict(self.weights).values()):
            raise ValueError("`weights` switches every term off")
        return self
