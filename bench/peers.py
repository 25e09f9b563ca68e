"""Rival methods. Each takes samples x channels and a number of sources, and gives the unmixing."""

import numpy as np
from picard import picard as picard_ica
from pyriemann.geometry.ajd import ajd_pham, rjd
from scipy.signal import stft
from sklearn.decomposition import FastICA


def _whitened(channels, sources):
    centred = channels - channels.mean(axis=0)
    variances, axes = np.linalg.eigh(centred.T @ centred / len(centred))
    strongest = slice(-(sources or len(variances)), None)
    sphere = (axes[:, strongest] / np.sqrt(variances[strongest])).T
    return sphere, centred @ sphere.T


def _jointly_diagonal(covariances, sphere):
    covariances = np.asarray(covariances) + 1e-10 * np.eye(len(sphere))
    return ajd_pham(covariances, n_iter_max=100)[0] @ sphere


def fastica(channels, sources=None):
    return FastICA(sources, random_state=0, max_iter=1000).fit(channels).components_


def picard(channels, sources=None):
    """Set to reach the extended Infomax solution, as in EEG pipelines."""
    sphere, rotation, _ = picard_ica(
        channels.T, n_components=sources, ortho=False, extended=True, random_state=0
    )
    return rotation @ sphere


def sobi(channels, sources=None, lags=12):
    sphere, white = _whitened(channels, sources)
    products = np.array([white[lag:].T @ white[:-lag] for lag in range(1, lags + 1)]) / len(white)
    return rjd(products + products.transpose(0, 2, 1), n_iter_max=100)[0].T @ sphere


def pham(channels, sources=None, block=200):
    """Pham and Cardoso's method for sources whose power changes."""
    sphere, white = _whitened(channels, sources)
    block = max(min(block, len(white) // 4), 2 * len(sphere))
    pieces = np.array_split(white, max(len(white) // block, 2))
    return _jointly_diagonal([piece.T @ piece / len(piece) for piece in pieces], sphere)


def pham_tf(channels, sources=None, window=128, bands=8, frames=8):
    """The same on time-frequency tiles."""
    sphere, white = _whitened(channels, sources)
    spectra = stft(white.T, nperseg=window, boundary=None, padded=False)[2]
    covariances = []
    for band in np.array_split(spectra, bands, axis=1):
        for tile in np.array_split(band, max(spectra.shape[2] // frames, 1), axis=2):
            flat = tile.reshape(len(sphere), -1)
            covariances.append((flat @ flat.conj().T).real * window / flat.shape[1])
    return _jointly_diagonal(covariances, sphere)


ALL = {"FastICA": fastica, "Picard": picard, "SOBI": sobi, "Pham": pham, "Pham TF": pham_tf}


def amica(channels, sources=None, iterations=2000):
    """A Python port of AMICA. It is too slow for ALL."""
    from jamica import amica as run

    sphere, white = _whitened(channels, sources)
    return run(white.T, random_state=0, max_iter=iterations)[1] @ sphere
