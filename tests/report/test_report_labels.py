"""Labels, named states, and a map for each kind of sensor."""

import base64

import numpy as np
from simulated_head import EYES, LABELS, NAMES, PLACES, simulate


def test_artefacts_start_ticked_and_show_their_events(unbraid, look):
    head = simulate(seconds=30)
    unbraid.save_table("x.csv", ",".join(NAMES), head.channels)
    unbraid.save("model.json", head.model())
    unbraid(f"report model.json x.csv --rate {head.rate} -o report.html")
    report = look()
    assert [cell.split()[0] for cell in report.table()["Label"]] == LABELS
    assert "--remove 0,1,2,3,4,5 -o" in report.text("#command")
    report.page.select_option("#when", "active")
    report.page.locator("#table input[aria-label='Tick source 4']").uncheck()
    assert "--remove 0,1,2,3,5 --when active -o" in report.text("#command")

    assert "by the eyes" in report.card(EYES).locator(".reason").inner_text()
    assert report.table(f"#source-{EYES} .states table")["State"] == ["quiet", "blink"]
    assert abs(report.states(EYES, "Visits")[1] - len(head.blinks)) <= 1
    assert 200 < report.states(EYES, "Dwell")[1] < 600
    assert report.table()["States"][2].endswith(" beats")


def test_each_unit_has_a_map_and_gradiometers_show_their_size(unbraid, look):
    field = np.exp(4 * (PLACES @ PLACES[NAMES.index("C3")] - 1))
    angles = np.linspace(0, 9, len(field))
    pairs = np.c_[field * np.cos(angles), field * np.sin(angles)].ravel()
    mixing = np.r_[1e-5 * field[::-1], -1e-13 * field, 1e-11 * pairs][:, None]
    units = ["V"] * 19 + ["T"] * 19 + ["T/m"] * 38
    places = np.r_[PLACES, PLACES, PLACES.repeat(2, axis=0)]
    unbraid.save("x.npy", np.random.default_rng(0).normal(size=(500, 1)) @ mixing.T)
    label = {"label": "other", "reason": "<img src=x>"}
    model = {"mixing": mixing, "channel_units": units, "channel_positions": places}
    unbraid.save("model.json", model | {"labels": [label]})
    unbraid("report model.json x.npy -o report.html")
    report = look()
    card = report.card(0)
    assert card.locator("figcaption").all_text_contents() == ["T/m, size of each pair", "V", "T"]
    assert "over each channel's deviation" in card.inner_text()
    assert "<img src=x>" in card.inner_text()
    gradient, _, magnetic = (
        np.frombuffer(base64.b64decode(picture["bytes"] + "=="), np.uint8).astype(int)
        for picture in report.findings["studied"]["list"][0]["maps"]
    )
    assert np.abs(gradient - (255 - magnetic)).mean() < 3
