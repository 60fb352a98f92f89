import numpy as np
import pandas as pd
import pytest

import scbridge
from scbridge import InputError
from tests.old_results import KEY, old_results


@pytest.fixture
def mdata():
    mdata = old_results()
    obs = mdata["atac"].obs
    obs["leiden"] = np.repeat([10, 2, 3, np.nan], [100, 20, 30, 10])
    labels = np.repeat(["B", "NK", "T", "A", "Z", "Unknown", "B"], [70, 20, 10, 10, 10, 30, 10])
    obs[f"{KEY}_label"] = pd.Categorical(labels)
    obs[f"{KEY}_confidence"] = np.where(labels == "Z", 0.9, 0.5)
    obs[f"{KEY}_status"] = np.where(np.arange(160) % 2, "confident", "ambiguous")
    return mdata


def test_each_cluster_gets_its_commonest_label(mdata):
    before = mdata["atac"].obs.copy()
    table = scbridge.tl.label_groups(mdata, "leiden", query="atac")
    assert list(table.index) == [2, 3, 10]
    assert list(table.loc[10])[:6] == ["B", 0.7, "NK", 0.2, 0.35, 100]
    assert list(table.loc[2, ["label", "runner_up"]]) == ["Z", "A"]  # a tie goes by confidence
    assert list(table.loc[3, ["label", "agreement"]]) == ["Unknown", 1]
    assert pd.isna(table.loc[3, "runner_up"])
    assert list(before["leiden"].map(table["label"])[:150:50]) == ["B", "B", "Z"]
    pd.testing.assert_frame_equal(mdata["atac"].obs, before)


def test_mistakes(mdata):
    mdata["atac"].obs["blank"] = np.nan
    with pytest.raises(InputError, match=r"no column 'louvain'.*`groupby`"):
        scbridge.tl.label_groups(mdata, "louvain", query="atac")
    with pytest.raises(InputError, match="missing for every cell"):
        scbridge.tl.label_groups(mdata, "blank", query="atac")
    with pytest.raises(InputError, match="`query` is None"):
        scbridge.tl.label_groups(mdata, "leiden")
