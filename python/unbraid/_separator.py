"""The scikit-learn estimator."""

import warnings
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from ._artefacts import Artefacts, Label, Selection, flags_of, split_selection
from ._beats import Beats, beats_by_source
from ._data import Array, Recording, buffer, pointer, result_type, unmasked
from ._files import FileName
from ._library import Listener, call, call_for_text, watching
from ._model import Model, ModelLike, Share, as_whole_model
from ._native import ffi, lib
from ._recording import Recording as FileRecording
from ._report import Report, ReportOptions
from ._settings import Seed, Settings, count_or_auto, number, seed, switch, whole_number


class Draw(NamedTuple):
    """A simulated recording and the truth behind it, each with a row for each sample."""

    mixture: Array
    sources: Array
    states: Array


class Separator(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """Blind source separation with hidden Markov, autoregressive sources.

    Arrays are samples x channels, with the rows in order of time. NaN is a missing value.
    A parameter that is None or "auto" is chosen from the data.

    Parameters
    ----------
    n_components : int
        The number of sources.
    model : {"auto", "independent", "factorial", "coupled", "cyclic", "convolutive"}
        "independent" gives each source its own chain and filter. "factorial" also models noise,
        and can have more sources than channels. "coupled" has one chain for dependent sources.
        "cyclic" finds sources that repeat, such as hearts, and needs `rate`.
        "convolutive" parts sound with delays and echoes, and needs `rate` too.
    states : int or sequence of int
        The number of hidden states: one count for all sources, or one for each.
    order : int
        The order of the autoregressive filters; 0 for none.
    algorithm : {"auto", "em", "viterbi", "gibbs", "metropolis", "mean-field", "beam"}
        How a factorial model's states are inferred, in `fit` and afterwards.
    anneal : bool
        Lets "gibbs" and "metropolis" cool into EM.
    noise : {"auto", "full", "diagonal", "isotropic"}
        The noise covariance of a factorial model.
    structure : {"auto", "time", "densities"}
        What may tell sources apart. "densities" ignores the order of the rows, as suits EEG and
        MEG; "auto" uses time structure unless the data speak against it.
    innovations : {"auto", "full", "diagonal"}
        The innovations' covariance in a coupled model.
    noise_correction : bool or "auto"
        Corrects an independent or coupled fit for white sensor noise.
    max_iter : int
        The most iterations; 0 only evaluates.
    tol : float
        Smaller values stop later, and 0 never stops early.
    restarts : int
        The number of starts, of which the most likely is kept.
    init : Model, fitted Separator, dict or path
        A start, whole or partial, in the terms of the model file.
    fix : sequence of {"mixing", "noise", "sources", "mean"}
        The parts of `init` that stay as given.
    rate : float
        The sampling rate in Hz.
    audio : bool
        Says that X is sound. With `rate`, "auto" then takes "convolutive" if it hears delays.
    dereverberate : bool
        Gives the sources of a convolutive model without their late echoes.
    highpass : float
        Filters what the fit sees, in Hz; outputs stay unfiltered. Needs `rate`.
    random_state : int, RandomState or Generator
        None is the seed 0, so a fit repeats exactly.
    threads : int
        By default OMP_NUM_THREADS, or else all cores. Results are the same on any number.
    progress : bool or callable
        True shows a bar. A callable is given each `Progress`, and returns False to stop.

    Attributes
    ----------
    components_, mixing_, mean_, n_components_, n_iter_, n_features_in_, feature_names_in_
        As in FastICA, but read-only.
    model_ : Model
        All that was found, and how the fit went.
    """

    model_: Model

    def __init__(
        self,
        n_components: int | None = None,
        model: str = "auto",
        *,
        states: int | Sequence[int] | None = None,
        order: int | None = None,
        algorithm: str = "auto",
        anneal: bool = False,
        noise: str = "auto",
        structure: str = "auto",
        innovations: str = "auto",
        noise_correction: bool | str = "auto",
        max_iter: int | None = None,
        tol: float | None = None,
        restarts: int | None = None,
        init: ModelLike | None = None,
        fix: str | Sequence[str] = (),
        rate: float | None = None,
        audio: bool = False,
        dereverberate: bool = False,
        highpass: float | None = None,
        random_state: Seed = None,
        threads: int | None = None,
        progress: bool | Listener = False,
    ) -> None:
        self.n_components = n_components
        self.model = model
        self.states = states
        self.order = order
        self.algorithm = algorithm
        self.anneal = anneal
        self.noise = noise
        self.structure = structure
        self.innovations = innovations
        self.noise_correction = noise_correction
        self.max_iter = max_iter
        self.tol = tol
        self.restarts = restarts
        self.init = init
        self.fix = fix
        self.rate = rate
        self.audio = audio
        self.dereverberate = dereverberate
        self.highpass = highpass
        self.random_state = random_state
        self.threads = threads
        self.progress = progress

    def fit(
        self,
        X: ArrayLike,
        y: Any = None,
        lengths: ArrayLike | None = None,
        *,
        unusable: ArrayLike | None = None,
        channel_names: Sequence[str] | None = None,
    ) -> "Separator":
        """Fits the model. After Ctrl-C, `model_` is the best one so far, if there was one.

        `lengths` cuts X into segments (files, epochs), and may stand second, as in hmmlearn.
        `unusable` flags samples to leave out. `channel_names` is for an X that has none.
        A `Recording` brings its own of these three, and its rate.
        """
        settings = Settings(self)
        settings.add_fitting(self)
        self.__dict__.pop("model_", None)
        own_rate = 0.0
        if isinstance(X, FileRecording):
            lengths = X.lengths if lengths is None and y is None else lengths
            unusable = X.unusable if unusable is None else unusable
            channel_names = X.channel_names if channel_names is None else channel_names
            own_rate, X = X.rate or 0, X.data
        values: Any = unmasked(X)
        if _is_plain(values) and len(values) >= 2:
            self.__dict__.pop("feature_names_in_", None)
        else:
            values = validate_data(self, values, ensure_all_finite=False, ensure_min_samples=2)
        names = getattr(self, "feature_names_in_", channel_names)
        _check_order(names, settings.init)
        segments, rate = _segments(values, y, lengths), number("rate", self.rate, own_rate)
        recording = Recording(values, segments, rate=rate, names=names, unusable=unusable)
        recording.data.audio = switch("audio", self.audio)
        with watching(settings.c, self.progress):
            self._adopt(Model._made_by(lib.unbraid_fit, recording.data, settings.c))
        if self.model_.status != "converged" and self.max_iter != 0:
            ending = f"{self.model_.status} after {self.n_iter_} iterations"
            warnings.warn(f"the fit did not converge: {ending}", ConvergenceWarning, stacklevel=2)
        return self

    def fit_transform(
        self, X: ArrayLike, y: Any = None, lengths: ArrayLike | None = None, **options: Any
    ) -> Array:
        """`fit`, then `transform`."""
        self.fit(X, y, lengths, **options)
        return self.transform(X, _segments(X, y, lengths))

    def transform(self, X: ArrayLike, lengths: ArrayLike | None = None) -> Array:
        """The sources: ``(X - mean_) @ components_.T``, or under "factorial" the posterior mean.

        Under "cyclic", each one's waveform in the channel where it is clearest. Under
        "convolutive", each one as the first microphone hears it.
        """
        recording = self._recording(X, lengths)
        sources = recording.output(self.model_.n_sources)
        self._apply(recording, sources=buffer(sources))
        return sources

    def inverse_transform(self, X: ArrayLike) -> Array:
        """The channels that these sources make: ``X @ mixing_.T + mean_``."""
        mixing = self.mixing_
        sources = check_array(unmasked(X), ensure_all_finite=False)
        if sources.shape[1] != self.n_components_:
            raise ValueError(f"X has {sources.shape[1]} sources, the model {self.n_components_}")
        channels: Array = sources @ mixing.T.astype(result_type(sources))
        channels += self.mean_
        return channels

    def clean(
        self,
        X: ArrayLike,
        remove: Selection | None = None,
        *,
        keep: Selection | None = None,
        when: str = "always",
        lengths: ArrayLike | None = None,
    ) -> Any:
        """X less the sources in `remove`, or less all but those in `keep`.

        Labels such as "eyes" stand wherever numbers do; a model that has none gets them from X
        for this call. ``when="active"`` takes a source out only where its artefact shows.
        What no source explains stays, but for `keep` under "cyclic".
        A pandas DataFrame comes back as one.
        """
        if remove is not None and keep is not None:
            raise ValueError("give either remove or keep")
        if when not in ("always", "active"):
            raise ValueError(f"when must be always or active, not {when!r}")
        recording = self._recording(X, lengths)
        model, flags = self._select(remove if keep is None else keep, recording, keep is not None)
        cleaned = recording.output(recording.channels)
        function = lib.unbraid_clean if keep is None else lib.unbraid_keep
        if when == "active":
            function, flags = lib.unbraid_clean_active, flags ^ (keep is not None)
        elif model.kind in ("independent", "coupled"):
            self._find_baselines(recording)
        settings = Settings(self)
        with watching(settings.c, self.progress):
            inputs = model._c, recording.data, pointer(flags, "bool *"), settings.c
            call(function, *inputs, buffer(cleaned))
        frame: Any = X
        if hasattr(frame, "iloc"):
            return type(frame)(cleaned, index=frame.index, columns=frame.columns, copy=False)
        return cleaned

    def label(
        self,
        X: ArrayLike,
        lengths: ArrayLike | None = None,
        *,
        eog: ArrayLike | None = None,
        ecg: ArrayLike | None = None,
        emg: ArrayLike | None = None,
        positions: ArrayLike | None = None,
        unusable: ArrayLike | None = None,
    ) -> list[Label]:
        """Names each source of EEG or MEG, and keeps that in `model_`. Needs `rate`.

        `eog`, `ecg` and `emg` are reference signals, and `positions` are as for `report`.
        """
        recording = self._recording(X, lengths, named=True, unusable=unusable)
        self.model_ = self._labelled(recording, positions, eog=eog, ecg=ecg, emg=emg)
        return self.model_.labels or []

    def artefacts(
        self, X: ArrayLike, sources: Selection, lengths: ArrayLike | None = None
    ) -> Artefacts:
        """What ``clean(X, sources, when="active")`` takes out of each source, and when."""
        recording = self._recording(X, lengths)
        model, flags = self._select(sources, recording)
        found = Artefacts(recording.output(flags.sum()), recording.output(flags.sum(), np.int16))
        outputs = ffi.new("unbraid_artefacts *")
        outputs.waveforms = buffer(found.waveforms)
        outputs.states = pointer(found.states, "int16_t *")
        settings = Settings(self)
        with watching(settings.c, self.progress):
            inputs = model._c, recording.data, pointer(flags, "bool *"), settings.c
            call(lib.unbraid_find_artefacts, *inputs, outputs)
        return found

    def beats(self, X: ArrayLike, lengths: ArrayLike | None = None) -> list[Beats]:
        """Under "cyclic": each source's beats in X, and the confidence in each stretch."""
        recording = self._recording(X, lengths)
        if self.model_.kind != "cyclic":
            raise ValueError('only model="cyclic" finds beats')
        found = ffi.gc(ffi.new("unbraid_beats **"), lambda place: lib.unbraid_beats_free(place[0]))
        with found:
            self._apply(recording, beats=found)
            return beats_by_source(found[0], self.n_components_)

    def shares(self, X: ArrayLike, lengths: ArrayLike | None = None) -> dict[str, Share]:
        """Under "factorial" on one channel: each source's energy in the total X, by its name."""
        recording = self._recording(X, lengths)
        found = ffi.new("unbraid_share[]", self.n_components_)
        self._apply(recording, shares=found)
        rate = recording.data.rate
        step = 1 / (3600 * rate) if rate else 1
        return {
            source.name or f"source{index}": Share(
                s.sum / s.samples if s.samples else np.nan,
                step * s.sum,
                step * s.least,
                step * s.most,
            )
            for index, (source, s) in enumerate(zip(self.model_.sources, found, strict=True))
        }

    def decode(
        self, X: ArrayLike, lengths: ArrayLike | None = None, *, out: Array | None = None
    ) -> Array:
        """The most likely path of states, with a column for each chain; -1 where unknown.

        `out` is an int16 array to fill, such as a memory-mapped file.
        """
        recording = self._recording(X, lengths)
        chains = lib.unbraid_model_chains(self.model_._c)
        states = recording.output(chains, np.int16) if out is None else out
        recording.check_output(states, chains, np.int16)
        self._apply(recording, states=pointer(states, "int16_t *"))
        return states

    def posteriors(
        self, X: ArrayLike, lengths: ArrayLike | None = None, *, out: Array | None = None
    ) -> Array:
        """The probability of each state, with a column for each, chain after chain.

        `out` is a float32 or float64 array to fill, such as a memory-mapped file.
        """
        recording = self._recording(X, lengths)
        states = lib.unbraid_model_states(self.model_._c)
        posteriors = recording.output(states) if out is None else out
        recording.check_output(posteriors, states, np.float32, np.float64)
        self._apply(recording, posteriors=buffer(posteriors))
        return posteriors

    def score(self, X: ArrayLike, y: Any = None, lengths: ArrayLike | None = None) -> float:
        """The log-likelihood of all of X, in nats."""
        recording = self._recording(X, _segments(X, y, lengths))
        total = ffi.new("double *")
        self._apply(recording, log_likelihood=total)
        return float(total[0])

    def sample(self, n_samples: int = 1, random_state: Seed = None) -> Draw:
        """Draws a recording from the model."""
        model = self._fitted()
        samples = whole_number("n_samples", n_samples)
        draw = Draw(
            np.empty((samples, model.n_channels)),
            np.empty((samples, model.n_sources)),
            np.empty((samples, lib.unbraid_model_chains(model._c)), np.int16),
        )
        buffers = ffi.new("unbraid_draw *")
        buffers.mixture, buffers.sources = buffer(draw.mixture), buffer(draw.sources)
        buffers.states = pointer(draw.states, "int16_t *")
        settings = Settings(self, random_state)
        with watching(settings.c, self.progress):
            call(lib.unbraid_sample, model._c, samples, settings.c, buffers)
        return draw

    def report(
        self,
        X: ArrayLike,
        lengths: ArrayLike | None = None,
        *,
        title: str | None = None,
        references: ArrayLike | None = None,
        positions: ArrayLike | None = None,
        audio: bool = False,
        unusable: ArrayLike | None = None,
    ) -> Report:
        """A page on the sources in X, which a notebook shows inline.

        `references` are signals to correlate the sources with, such as EOG. `positions`
        (channels x 3: to the right ear, the nose and the top) place scalp maps, as 10-20 channel
        names do. `audio` adds a player for each source, and needs `rate`.
        """
        recording = self._recording(X, lengths, named=True, unusable=unusable)
        options = ReportOptions(recording, title, _references(references), positions, audio)
        settings = Settings(self)
        with watching(settings.c, self.progress):
            inputs = self.model_._c, recording.data, settings.c, options.c
            return Report(call_for_text(lib.unbraid_report, *inputs))

    def save(self, path: FileName) -> None:
        """Writes the model file, which `load` and the command line read."""
        self._fitted().save(path)

    @property
    def components_(self) -> Array:
        return self._fitted().unmixing

    @property
    def mixing_(self) -> Array:
        return self._fitted().mixing

    @property
    def mean_(self) -> Array:
        return self._fitted().mean

    @property
    def n_components_(self) -> int:
        return self._fitted().n_sources

    @property
    def n_iter_(self) -> int:
        return self._fitted().iterations

    @property
    def _n_features_out(self) -> int:
        return self.n_components_

    def _fitted(self) -> Model:
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        return self.model_

    def _adopt(self, model: Model) -> "Separator":
        self.model_ = model
        self.n_features_in_ = model.n_channels
        if (names := model.channel_names) is not None:
            self.feature_names_in_ = np.array(names, object)
        return self

    def _recording(
        self,
        X: ArrayLike,
        lengths: ArrayLike | None,
        named: bool = False,
        unusable: ArrayLike | None = None,
    ) -> Recording:
        model = self._fitted()
        if isinstance(X, FileRecording):
            if model.channel_names not in (None, X.channel_names):
                raise ValueError(f"the model is for the channels {model.channel_names}")
            lengths = X.lengths if lengths is None else lengths
            unusable = X.unusable if unusable is None else unusable
            X = X.data
        values: Any = unmasked(X)
        # An array's channels go by position, whether or not the model names them.
        plain = isinstance(values, np.ndarray) and values.dtype.kind in "biuf"
        if not (plain and values.shape[1:] == (model.n_channels,)):
            values = validate_data(self, values, reset=False, ensure_all_finite=False)
        names = (model.channel_names or getattr(X, "columns", None)) if named else None
        rate = number("rate", self.rate, model.rate or 0)
        return Recording(values, lengths, rate=rate, names=names, unusable=unusable)

    def _find_baselines(self, recording: Recording) -> None:
        settings = Settings(self)
        baselines = pointer(recording.room_for_baselines(), "double *")
        call(lib.unbraid_find_baselines, self.model_._c, recording.data, settings.c, baselines)
        recording.data.baselines = baselines

    def _apply(self, recording: Recording, **wanted: Any) -> None:
        if self.model_._c.own_baselines:
            self._find_baselines(recording)
        settings = Settings(self)
        caution = ffi.new("const char **")
        outputs = ffi.new("unbraid_outputs *", {**wanted, "caution": caution})
        with watching(settings.c, self.progress):
            call(lib.unbraid_apply, self.model_._c, recording.data, settings.c, outputs)
        if caution[0]:
            warnings.warn(ffi.string(caution[0]).decode(), RuntimeWarning, stacklevel=3)

    def _labelled(self, recording: Recording, positions: Any = None, **signals: Any) -> Model:
        model = self.model_.with_sensors(positions=positions)
        references = {kind: _references(signal) for kind, signal in signals.items()}
        leads = ffi.new("unbraid_leads *", {k: r.data for k, r in references.items() if r})
        settings = Settings(self)
        with watching(settings.c, self.progress):
            call(lib.unbraid_label_sources, model._c, recording.data, leads, settings.c)
        return model

    def _select(
        self, selection: Selection | None, recording: Recording, needed: bool = False
    ) -> tuple[Model, Array]:
        """The model, with labels if the selection needs them, and a flag for each source."""
        model = self.model_
        numbers, names = split_selection(selection)
        if names and model.labels is None:
            model = self._labelled(recording)
        flags = flags_of(numbers, model.n_sources)
        if names:
            flags |= [label.name in names for label in model.labels or ()]
        if needed and names and not flags.any():
            raise ValueError(f"no source is labelled {' or '.join(sorted(names))}")
        return model, flags

    def __sklearn_is_fitted__(self) -> bool:
        return "model_" in vars(self)

    def __sklearn_clone__(self) -> "Separator":
        twin: Separator = super().__sklearn_clone__()
        twin.init = self.init  # the clone of a fitted start would have lost its model
        return twin

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def _is_plain(X: Any) -> bool:
    """A table of numbers that scikit-learn would pass, after a tenth of a small fit's time."""
    return type(X) is np.ndarray and X.ndim == 2 and X.shape[1] > 0 and X.dtype.kind in "biuf"


def _segments(X: Any, y: Any, lengths: ArrayLike | None) -> Any:
    """Second after X, a pipeline passes a target for each sample, and hmmlearn's users lengths."""
    if lengths is not None or not (isinstance(y, Sequence) or getattr(y, "ndim", 0) == 1):
        return lengths
    return None if len(y) == len(X if hasattr(X, "__len__") else np.asarray(X)) else y


def _check_order(names: Iterable[str] | None, init: Model | None) -> None:
    expected = None if init is None else init.channel_names
    if names is not None and expected is not None:
        given = [str(name) for name in names]
        if given != expected and sorted(given) == sorted(expected):
            raise ValueError(f"init has these channels in another order: {expected}")


def _references(signals: Any) -> Recording | None:
    if signals is None:
        return None
    values = check_array(unmasked(signals), ensure_all_finite=False, ensure_2d=False)
    name = getattr(signals, "name", None)
    names = getattr(signals, "columns", None if name is None else [name])
    return Recording(values.reshape(len(values), -1), names=names)


def _separator_of(model: Model, parameters: dict[str, Any]) -> Separator:
    known = {"n_components": model.n_sources, "model": model.kind}
    filtering = {"rate": model.rate, "highpass": model.highpass}
    return Separator(**{**known, **filtering, **parameters})._adopt(model)


def load(model: ModelLike, **parameters: Any) -> Separator:
    """A fitted Separator from a model file, a dict in its terms, or a `Model`.

    `parameters` are the Separator's, such as `threads`.
    """
    return _separator_of(as_whole_model(model), parameters)


def preset(
    name: str | None = None,
    *,
    n_components: int | None = None,
    n_channels: int | None = None,
    random_state: Seed = None,
) -> Separator:
    """One of the models of ``unbraid simulate``, to `sample` from. The seed draws its mixing."""
    sizes = count_or_auto("n_components", n_components), count_or_auto("n_channels", n_channels)
    chosen = lib.unbraid_preset_at(0).name if name is None else name.encode()
    drawn_seed = seed(random_state)
    model = Model._made_by(lib.unbraid_preset_model, chosen, *sizes, drawn_seed)
    return _separator_of(model, {"random_state": drawn_seed})
