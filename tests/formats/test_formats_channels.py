"""Which channels are signals, told by the company that they keep."""

import numpy as np
import pytest
from recordings import left_out, names, noise, save_by_hand

BESIDE = {
    "COUNTER": "a counter",
    "RAW_CQ": "the device's state",
    "CQ_AF3": "the device's state",
    "Battery": "the device's state",
    "GYROX": "a motion sensor",
    "Accel Y": "a motion sensor",
    "Alpha_AF3": "a band power or score",
}


def describe(unbraid, header):
    unbraid.save_table("x.csv", header, noise(40, header.count(",") + 1))
    return unbraid.json("info x.csv")["input"]


@pytest.mark.parametrize("name", ["x.edf", "x.csv"])
def test_what_a_headset_records_beside_eeg_is_left_out(unbraid, name):
    labels = ["AF3", "T7", "EOG", *BESIDE]
    values = (noise(400, len(labels)) * 900).astype(int)
    values[:, 3] = np.arange(400) % 128
    signals = {k: (v.reshape(4, 100), (-1, 1)) for k, v in zip(labels, values.T, strict=True)}
    save_by_hand(unbraid.folder / "x.edf", signals)
    unbraid.save_table("x.csv", ",".join(labels), values)
    described = unbraid.json(f"info {name}")["input"]
    assert [channel["type"] for channel in described["all_channels"][:3]] == ["EEG", "EEG", "EOG"]
    assert left_out(described) == BESIDE
    assert names(unbraid.json(f"info {name} --channels T7,GYROX")["input"]) == ["T7", "GYROX"]


@pytest.mark.parametrize(
    ("header", "kept"),
    [
        ("AccX,AccY,GyroZ,Battery", 3),
        ("ch1,ch2,ch3,ch4,AccX", 4),
        ("ECG,EMG,Accel", 3),
        ("alpha,beta,gamma", 3),
        ("Delta_TP9,Theta_TP9,Delta_AF7", 3),
        ("battery voltage,battery current,other", 3),
    ],
)
def test_elsewhere_they_are_the_signal(unbraid, header, kept):
    assert names(describe(unbraid, header)) == header.split(",")[:kept]


@pytest.mark.parametrize(
    ("header", "kind"),
    [
        ("RAW_TP9,RAW_AF7", "EEG"),
        ("C3,C4,O1,O2", "EEG"),
        ("Fz,Cz", "EEG"),
        ("T1,T2,T3,P1,P2,F1", "signal"),
        ("Fz,Fx,Fy,Cx,Cy,Cz", "signal"),
    ],
)
def test_electrodes_are_known_by_names_that_only_they_have(unbraid, header, kind):
    assert {channel["type"] for channel in describe(unbraid, header)["all_channels"]} == {kind}


@pytest.mark.parametrize("named", [True, False])
def test_openbci_text_is_eeg_in_microvolts(unbraid, named):
    columns = [f"EXG Channel {i}" for i in range(4)] + [f"Accel Channel {i}" for i in range(3)]
    header = "%OpenBCI Raw EEG Data\n%Sample Rate = 200.0 Hz"
    header += named * ("\nSample Index, " + ", ".join(columns))
    unbraid.save_table("x.txt", header, np.c_[np.arange(600) % 200, noise(600, 7) ** 3])
    channels = unbraid.json("info x.txt")["input"]["all_channels"][1:]
    assert [(c["type"], c["unit"], c["left_out"]) for c in channels] == (
        [("EEG", "µV", None)] * 4 + [("motion", "", "a motion sensor")] * 3
    )
    assert unbraid.json("fit x.txt --iterations 1 -o model.json")["model"]["highpass"] == 1
