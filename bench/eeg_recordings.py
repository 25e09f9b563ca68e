"""The real recordings of the EEG and MEG benchmarks, as MNE reads them, with types and positions.

They are public, and not part of the project. docs/labels.md says where each comes from.
"""

import re
from pathlib import Path

import mne
import numpy as np

mne.set_log_level("error")

FILES = {
    "EEGLAB tutorial": "eeg/eeglab_data.set",
    "motor imagery": "eeg/S001R03.edf",
    "arithmetic": "eeg/eegmat_Subject01_2.edf",
    "eye state": "eeg/eeg-eye-state.csv",
    "clinical": "formats/MB0400FU.EDF",
    "OpenBCI": "formats/OpenBCI_GUI-v6-blinks-jawClench-alpha.txt",
    "Muse": "formats/muselsl_p300.csv",
    "sample EEG": "meg/sample_raw.fif",
    "sample MEG": "meg/sample_raw.fif",
}

# The columns of each table, their electrodes, the rate, and the lines before the values.
TABLES = {
    "eye state": (0, "AF3 F7 F3 FC5 T7 P7 O1 O2 P8 T8 FC6 F4 F8 AF4", 128, 1),
    "OpenBCI": (1, "Fp1 Fp2 C3 C4 P7 P8 O1 O2", 250, 6),
    "Muse": (1, "TP9 AF7 AF8 TP10", 256, 1),
}


def read_table(path, first, names, rate, skipped):
    columns = range(first, first + len(names.split()))
    values = np.loadtxt(path, delimiter=",", skiprows=skipped, usecols=columns)
    return mne.io.RawArray(1e-6 * values.T, mne.create_info(names.split(), rate, "eeg"))


def with_montage(raw):
    montage = mne.channels.make_standard_montage("standard_1005")
    spelling = {name.lower(): name for name in montage.ch_names}
    plain = {name: re.sub(r"^eeg |-ref$|\.+$", "", name.lower()) for name in raw.ch_names}
    raw.rename_channels({name: spelling[word] for name, word in plain.items() if word in spelling})
    for name in set(raw.ch_names) - set(montage.ch_names):
        kind = next((kind for kind in ("eog", "ecg") if kind in name.lower()), "misc")
        raw.set_channel_types({name: kind}, on_unit_change="ignore")
    return raw.set_montage(montage, on_missing="ignore")


def read(folder, name):
    """None if the file is not there."""
    path = Path(folder, FILES[name])
    if not path.exists():
        return None
    if name in TABLES:
        return with_montage(read_table(path, *TABLES[name]))
    raw = mne.io.read_raw(path, preload=True)
    if path.suffix == ".fif":
        raw.del_proj().drop_channels(["MEG 2443", "EEG 053"])
        return raw.pick([name[-3:].lower(), "eog"])
    if path.suffix == ".edf":  # the last records are padded with zeros
        raw.crop(0, raw.times[-1] - 2)
    return with_montage(raw)
