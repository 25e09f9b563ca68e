"""Compares the labels with ICLabel's and with MNE's find_bads_*, on the same sources.

All three are models, so this is agreement and not accuracy. EEG is prepared as ICLabel asks: 1 to
100 Hz, on the average reference. ICLabel's label is its likeliest class.
"""

import sys
import warnings
from collections import Counter

import eeg_recordings
from program import parser, print_header, print_row

ICLABEL = {
    "eye blink": "eyes",
    "heart beat": "heart",
    "muscle artifact": "muscle",
    "line noise": "mains",
    "channel noise": "channel",
}
KINDS = tuple(ICLABEL.values())

# 24 s are too few for more.
SHORT = {"sample EEG": 30, "sample MEG": 30}


def by_iclabel(ica, raw):
    from mne_icalabel import label_components

    names = label_components(raw, ica, "iclabel")["labels"]
    return {
        kind: {i for i, name in enumerate(names) if ICLABEL.get(name) == kind} for kind in KINDS
    }


def by_mne(ica, raw):
    """Only the kinds that MNE can look for. Without an EOG, the foremost electrode stands in."""
    front = max(raw.copy().pick("data").info["chs"], key=lambda channel: channel["loc"][1])
    eog = None if "eog" in raw else front["ch_name"]
    found = {"eyes": ica.find_bads_eog(raw, eog)[0], "muscle": ica.find_bads_muscle(raw)[0]}
    if "ecg" in raw or "mag" in raw:
        found["heart"] = ica.find_bads_ecg(raw)[0]
    return {kind: set(sources) for kind, sources in found.items()}


def main():
    options = parser(__doc__).parse_args()
    sys.path.insert(0, str(options.program.resolve().parent / "python"))
    from unbraid.mne import fit_ica

    warnings.simplefilter("ignore")
    totals, skipped = Counter(), 0
    print_header("Recording", "Sources", "Peer", *(f"{kind}: both, ours, peer's" for kind in KINDS))
    for name in (name for name in eeg_recordings.FILES if options.only in name):
        if (raw := eeg_recordings.read(options.data or "", name)) is None:
            skipped += 1
            continue
        raw.filter(1, min(100, 0.47 * raw.info["sfreq"]))
        if "eeg" in raw:
            raw.set_eeg_reference()
        ica = fit_ica(raw, SHORT.get(name), random_state=options.seed)
        labels = [label.name for label in ica.separator_.model_.labels]
        peers = {"MNE": by_mne} | ({"ICLabel": by_iclabel} if "eeg" in raw else {})
        for peer, judge in peers.items():
            cells = dict.fromkeys(KINDS, "")
            totals[peer] += len(labels)
            for kind, theirs in judge(ica, raw).items():
                ours = {i for i, label in enumerate(labels) if label == kind}
                counts = len(ours & theirs), len(ours - theirs), len(theirs - ours)
                totals.update({(peer, kind, i): count for i, count in enumerate(counts)})
                cells[kind] = ", ".join(map(str, counts))
            print_row(name, str(len(labels)), peer, *cells.values())
    for peer in ("MNE", "ICLabel"):
        keys = ([(peer, kind, i) for i in range(3)] for kind in KINDS)
        cells = (", ".join(str(totals[key]) for key in three if key in totals) for three in keys)
        print_row("**All**", str(totals[peer]), peer, *cells)
    print(f"\nSkipped for lack of data: {skipped} recordings")


if __name__ == "__main__":
    main()
