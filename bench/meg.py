"""What the snippet of docs/mne.md leaves of the blinks in MNE's sample recording, and keeps of the
auditory response from 80 to 120 ms. Both are measured between 1 and 40 Hz, for each type of sensor.
"""

import sys
import warnings
from pathlib import Path

import mne
import numpy as np
from program import parser, print_header, print_row

TYPES = ("mag", "grad", "eeg")

# The file does not mark these, so the fit sees them. Their noise would count as blink.
BROKEN = ["MEG 2443", "EEG 053"]


def main():
    options = parser(__doc__).parse_args()
    sys.path.insert(0, str(options.program.resolve().parent / "python"))
    from unbraid.mne import fit_ica

    path = Path(options.data or "", "meg", "sample_raw.fif")
    if not path.exists():
        print("Skipped for lack of data: 1 recording")
        return
    mne.set_log_level("error")
    warnings.simplefilter("ignore")
    raw = mne.io.read_raw(path, preload=True)
    blinks = mne.preprocessing.find_eog_events(raw)[:, 0] - raw.first_samp
    tones = mne.pick_events(mne.find_events(raw, "STI 014"), [1, 2])[:, 0] - raw.first_samp
    response = tones[:, None] + np.arange(*raw.time_as_index([0.08, 0.12]))
    ica = fit_ica(raw, random_state=options.seed)
    choices = {"labels": ica.labels_["eog"] + ica.labels_["ecg"]}
    choices["find_bads_eog"] = ica.find_bads_eog(raw)[0]
    raw.filter(1, 40)
    print_header("Excluded by", *(f"{kind}: blink left, response kept" for kind in TYPES))
    for name, sources in choices.items():
        cleaned, cells = ica.apply(raw.copy(), exclude=sources), []
        for kind in TYPES:
            picks = raw.copy().drop_channels(BROKEN).pick(kind).ch_names
            both = np.array([version.get_data(picks) for version in (raw, cleaned)])
            blink = np.linalg.norm(both[..., blinks].mean(-1), axis=1)
            before, after = both[..., response].mean((-1, -2))
            cells.append(f"{blink[1] / blink[0]:.2f}, {after @ before / (before @ before):.2f}")
        print_row(name, *cells)


if __name__ == "__main__":
    main()
