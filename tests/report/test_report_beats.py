import sys
from pathlib import Path

import numpy as np

sys.path.append(str(Path(__file__).parents[2] / "bench"))
from hearts import deceleration, pregnancy


def test_the_page_shows_rates_confidence_and_mean_beats(unbraid, look):
    scene, hearts = pregnancy(0, foetus={"per_minute": deceleration}, rate=250)
    scene.values[scene.between(45, 55)] = np.nan
    unbraid.save_table("x.csv", "a,<b>,c,d", scene.values)
    unbraid("separate x.csv --rate 250 --model cyclic -o .")
    report = look()
    expected = [((heart.beats < 45) | (heart.beats > 55)).sum() for heart in hearts]
    assert np.allclose(report.numbers("Beats"), expected, atol=2)
    assert np.allclose(report.numbers("Confidence"), 82, atol=3)
    foetus = report.findings["studied"]["list"][1]
    time, rate, _ = min((point for point in foetus["rates"] if point[1]), key=lambda p: p[1])
    assert abs(time - 30) < 2 and abs(rate - 70) < 5
    assert [sure for start, _, sure in foetus["confidences"] if 45 <= start < 55] == [0, 0]
    assert report.page.locator("#source-1 .lead h3").all_inner_texts() == ["a", "<b>", "c", "d"]
    assert "not a medical device" in report.text("#model")

    report.tick(1)
    report.page.select_option("#mode", "keep")
    command = report.text("#command")
    assert "--keep 1" in command
    unbraid(command.removeprefix("unbraid "))
    first = report.findings
    unbraid("report model.json x.csv --rate 250 -o again.html")
    assert look("again.html").findings["studied"] == first["studied"]
