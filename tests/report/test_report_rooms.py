import base64

import numpy as np
import pytest


def test_talkers_have_spectrograms_players_and_their_times(unbraid, look):
    unbraid("simulate --preset room --samples 64000 --format npy -o truth")
    unbraid("separate truth/mixture.npy --rate 16000 --model convolutive -o .")
    report = look()
    states = unbraid.load("states.npy")
    for index, source in enumerate(report.findings["studied"]["list"]):
        card = report.card(index)
        assert card.locator("audio").count() == card.locator(".spectrogram image").count() == 1
        assert card.locator(".pattern").count() == 0
        assert report.table(f"#source-{index} .states table")["State"] == ["silent", "speaking"]
        speaking = states[:, index] == 1
        assert report.states(index, "Time")[1] == pytest.approx(100 * speaking.mean(), abs=0.6)

        picture = source["spectrogram"]
        pixels = np.frombuffer(base64.b64decode(picture["bytes"] + "=="), np.uint8)
        loudness = pixels.reshape(-1, picture["rows"]).mean(axis=1)
        shown = speaking[np.linspace(0, len(speaking) - 1, len(loudness)).astype(int)]
        assert loudness[shown].mean() > loudness[~shown].mean() + 20
