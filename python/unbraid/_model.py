"""The model: what a fit finds, and what a model file holds."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from math import prod
from pathlib import Path
from typing import Any, NamedTuple, Protocol, runtime_checkable

import numpy as np
from numpy.typing import ArrayLike

from ._artefacts import Label, label_of
from ._beats import Cycle
from ._data import Array, Sensors
from ._files import FileName, write_whole
from ._library import call, call_for_text, text
from ._native import ffi, lib


def _array(values: Any, *shape: int, dtype: type = np.float64) -> Array:
    """A read-only copy, so that an assignment fails instead of changing nothing."""
    size = prod(shape) * np.dtype(dtype).itemsize
    if size > 0 and values == ffi.NULL:
        raise ValueError("this model lacks that part: it is partial, or of a kind that has none")
    return np.frombuffer(ffi.buffer(values, size)[:] if size else b"", dtype).reshape(shape)


def _optional(values: Any, *shape: int, dtype: type = np.float64) -> Array | None:
    return None if values == ffi.NULL else _array(values, *shape, dtype=dtype)


@dataclass(frozen=True, eq=False)
class Chain:
    """A hidden Markov chain."""

    initial: Array  # states
    transitions: Array  # states x states; each row sums to 1


@dataclass(frozen=True, eq=False)
class Source(Chain):
    """In state k, y(t) = sum_l filters[k, l] y(t-1-l) + means[k] + noise of variances[k].

    With onsets, the first sample of a stay has their mean and variance instead, and no filter.
    """

    means: Array
    variances: Array
    filters: Array  # states x order
    onset_means: Array | None = None
    onset_variances: Array | None = None
    name: str | None = None


class Share(NamedTuple):
    """A source's part of a total. Energy is in the readings' unit times hours, or without a rate
    times samples. `least` and `most` do not allow for a wrong model."""

    mean: float
    energy: float
    least: float
    most: float


def _chain_arrays(chain: Any) -> tuple[Array, Array]:
    states = chain.states
    return _array(chain.initial, states), _array(chain.transitions, states, states)


def _source(source: Any) -> Source:
    states = source.chain.states
    return Source(
        *_chain_arrays(source.chain),
        _array(source.means, states),
        _array(source.variances, states),
        _array(source.filters, states, source.order),
        _optional(source.onset_means, states),
        _optional(source.onset_variances, states),
        text(source.name) if source.name else None,
    )


def _cycle(cycle: Any, channels: int) -> Cycle:
    waveform = _array(cycle.waveform, channels, cycle.length).T
    return Cycle(cycle.period, cycle.variability, cycle.channel, cycle.peak, waveform)


class Model:
    """x(t) = mean + mixing @ s(t) + noise, in the input's units. It never changes.

    Made from the text of a model file, which may be partial.
    """

    def __init__(self, json_text: str | bytes) -> None:
        content = json_text.encode() if isinstance(json_text, str) else json_text
        self._receive(lib.unbraid_model_from_json, content, len(content))

    def _receive(self, function: Any, *arguments: Any) -> None:
        # Owned before the call, so that no interrupt can come between the making and the owning.
        self._owner = ffi.gc(ffi.new("unbraid_model **"), lambda p: lib.unbraid_model_free(p[0]))
        call(function, *arguments, self._owner)
        self._c = self._owner[0]

    @classmethod
    def _made_by(cls, function: Any, *arguments: Any) -> "Model":
        model = cls.__new__(cls)
        model._receive(function, *arguments)
        return model

    def to_json(self) -> str:
        """The text of the model file. A round trip is exact."""
        return call_for_text(lib.unbraid_model_to_json, self._c)

    def to_dict(self) -> dict[str, Any]:
        """The model file's content: change it, and pass it to `load` or as `init`."""
        return dict(json.loads(self.to_json()))

    def save(self, path: FileName) -> None:
        """Writes the model file, which the command line reads too."""
        write_whole(path, self.to_json())

    def with_sensors(
        self, units: str | Iterable[str] | None = None, positions: ArrayLike | None = None
    ) -> "Model":
        """A copy for channels in these units: one for all, such as "V", or one for each.

        A model that knows its own units is converted. `positions` is channels x 3, from the head's
        centre to the right ear, the nose and the top, with NaN where unknown.
        """
        copy = Model(self.to_json())
        sensors = Sensors(self.n_channels, units, positions)
        call(lib.unbraid_model_set_sensors, copy._c, sensors.c)
        return copy

    def __reduce__(self) -> tuple[type, tuple[str]]:
        return Model, (self.to_json(),)

    def __deepcopy__(self, memo: object) -> "Model":
        return self

    def __repr__(self) -> str:
        sizes = f"{self.n_sources} sources in {self.n_channels} channels"
        return f"<Model: {self.kind}, {sizes}, {self.status}>"

    @property
    def kind(self) -> str:
        """independent, factorial, coupled, cyclic or convolutive."""
        return text(lib.unbraid_kind_name(self._c.kind))

    @property
    def n_channels(self) -> int:
        return int(self._c.channels)

    @property
    def n_sources(self) -> int:
        return int(self._c.sources)

    @property
    def channel_names(self) -> list[str] | None:
        names = self._c.channel_names
        return [text(names[c]) for c in range(self.n_channels)] if names else None

    @property
    def channel_units(self) -> list[str] | None:
        """Empty text where one is unknown."""
        units = self._c.channel_units
        return [text(units[c]) for c in range(self.n_channels)] if units else None

    @property
    def channel_positions(self) -> Array | None:
        """channels x 3, as in `with_sensors`."""
        return _optional(self._c.channel_positions, self.n_channels, 3)

    @property
    def labels(self) -> list[Label] | None:
        """What each source of EEG or MEG seems to be."""
        labels = self._c.labels
        return [label_of(labels[i]) for i in range(self.n_sources)] if labels else None

    @property
    def rate(self) -> float | None:
        """In Hz."""
        return float(self._c.rate) or None

    @property
    def highpass(self) -> float | None:
        """The cutoff in Hz of the filter that the chains were fitted behind."""
        return float(self._c.highpass) or None

    @property
    def mean(self) -> Array:
        return _array(self._c.mean, self.n_channels)

    @property
    def mixing(self) -> Array:
        """channels x sources."""
        return _array(self._c.mixing, self.n_channels, self.n_sources)

    @property
    def unmixing(self) -> Array:
        """sources x channels. Under `factorial`, a linear stand-in for the posterior mean."""
        return _array(self._c.unmixing, self.n_sources, self.n_channels)

    @property
    def noise_covariance(self) -> Array | None:
        return _optional(self._c.noise_covariance, self.n_channels, self.n_channels)

    @property
    def sources(self) -> list[Source]:
        described = self.n_sources if self._c.source else 0
        return [_source(self._c.source[i]) for i in range(described)]

    @property
    def cycles(self) -> list[Cycle]:
        """The sources of a cyclic model, the strongest first."""
        described = self.n_sources if self._c.cycles else 0
        return [_cycle(self._c.cycles[i], self.n_channels) for i in range(described)]

    @property
    def chains(self) -> list[Chain]:
        """One for each column of the states: each source's, or under `coupled` the shared one."""
        if self.kind == "coupled":
            return [Chain(*_chain_arrays(self._c.shared_chain))]
        return list(self.sources)

    @property
    def shared_means(self) -> Array | None:
        """Of the innovations under `coupled`, if the states differ in them: states x sources."""
        return _optional(self._c.shared_means, self._c.shared_chain.states, self.n_sources)

    @property
    def covariances(self) -> Array | None:
        """Of the innovations under `coupled`: states x sources x sources."""
        states = self._c.shared_chain.states
        return _optional(self._c.covariances, states, self.n_sources, self.n_sources)

    @property
    def status(self) -> str:
        """converged, iteration limit, stalled, interrupted or not fitted."""
        return text(lib.unbraid_outcome_name(self._c.fit.outcome))

    @property
    def algorithm(self) -> str:
        return text(lib.unbraid_algorithm_name(self._c.fit.algorithm))

    @property
    def iterations(self) -> int:
        return int(self._c.fit.iterations)

    @property
    def n_samples(self) -> int:
        """The samples that the fit used."""
        return int(self._c.fit.samples)

    @property
    def log_likelihood(self) -> float:
        """In nats, over all the samples of the fit, without priors."""
        return float(self._c.fit.log_likelihood)

    @property
    def noise_corrected(self) -> bool:
        return bool(self._c.fit.noise_corrected)

    @property
    def notes(self) -> list[str]:
        """What the fit chose or left out, and why."""
        return [text(self._c.fit.notes[i]) for i in range(self._c.fit.note_count)]

    @property
    def glitches(self) -> Array:
        """The samples that were left out of the fit as glitches."""
        return _array(self._c.fit.glitches, self._c.fit.glitch_count, dtype=np.intp)

    @property
    def history(self) -> Array:
        """The objective after each iteration, in nats per sample."""
        return _array(self._c.fit.history, self._c.fit.history_length)

    @property
    def predicted_sir(self) -> Array | None:
        """Each source's expected ratio of signal to interference, in dB."""
        return _optional(self._c.fit.predicted_sir, self.n_sources)

    @property
    def groups(self) -> Array | None:
        """A number for each source. Those with the same number cannot be told apart."""
        return _optional(self._c.fit.groups, self.n_sources, dtype=np.intp)

    @property
    def variance_share(self) -> Array | None:
        """Each source's fraction of the channels' variance."""
        return _optional(self._c.fit.variance_share, self.n_sources)


@runtime_checkable
class _Fitted(Protocol):
    model_: Model


ModelLike = Model | _Fitted | Mapping[str, Any] | FileName


def _plain(value: object) -> object:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    raise ValueError(f"a model holds numbers, text, lists and dicts, not {type(value).__name__}")


def as_model(model: ModelLike) -> Model:
    if isinstance(model, Model):
        return model
    if isinstance(model, _Fitted):
        return model.model_
    if isinstance(model, Mapping):
        return Model(json.dumps(dict(model), default=_plain))
    if not (isinstance(model, str) or hasattr(model, "__fspath__")):
        raise ValueError(f"{model!r} is not a fitted Separator, a Model, a dict or a file's name")
    try:
        return Model(Path(model).read_bytes())
    except ValueError as error:
        raise ValueError(f"{model}: {error}") from None


def as_whole_model(model: ModelLike) -> Model:
    """Fills in what a hand-written model leaves to its defaults."""
    whole = as_model(model)
    if isinstance(model, Model | _Fitted):
        whole = Model(whole.to_json())
    call(lib.unbraid_model_complete, whole._c)
    return whole


def _named(name: object, part: ModelLike) -> Model:
    content = as_whole_model(part).to_dict()
    for source in content.get("sources", ()):
        if isinstance(source, dict):
            source["name"] = str(name)
    return as_whole_model(content)


def combine(
    parts: Iterable[ModelLike] | Mapping[str, ModelLike], *, residual: bool = False
) -> Model:
    """One factorial model of the sum of one-channel recordings, from the model of each.

    The keys of a dict name the sources. With `residual`, a last source, "rest", stands for all else
    in the sum and is left blank: fit the sum with
    ``init=combined, fix=("mixing", "sources", "mean")``.
    """
    if isinstance(parts, Mapping):
        models = [_named(name, part) for name, part in parts.items()]
    else:
        models = [as_whole_model(part) for part in parts]
    pointers = [model._c for model in models]
    return Model._made_by(lib.unbraid_model_combine, pointers, len(pointers), bool(residual))
