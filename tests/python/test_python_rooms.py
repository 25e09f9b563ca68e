import pickle

import numpy as np
import pytest

from unbraid import Separator, preset


def test_a_room_from_python(worst_match):
    draw = preset("room", random_state=1).sample(64000)
    separator = Separator(rate=16000, audio=True).fit(draw.mixture)
    assert separator.model_.kind == "convolutive"
    sources = separator.transform(draw.mixture)
    assert worst_match(draw.sources, sources) > 0.96
    assert set(np.unique(separator.decode(draw.mixture))) == {0, 1}
    left = separator.clean(draw.mixture, [0])
    assert np.allclose(left[:, 0], draw.mixture[:, 0] - sources[:, 0], atol=1e-6)
    assert np.array_equal(pickle.loads(pickle.dumps(separator)).transform(draw.mixture), sources)
    with pytest.raises(ValueError, match="of a kind that has none"):
        separator.inverse_transform(sources)

    dry = Separator(2, rate=16000, dereverberate=True).fit(draw.mixture)
    assert len(dry.model_.to_dict()["echoes"]) == 2
    with pytest.raises(ValueError, match="needs the sampling rate"):
        Separator(model="convolutive").fit(draw.mixture)
