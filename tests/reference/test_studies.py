import numpy as np

from scbridge.reference._studies import Study, merge


def test_studies_without_a_shared_type_lose_their_offsets_and_keep_their_markers():
    rng = np.random.default_rng(0)
    common, offsets = rng.uniform(3, 30, 200), rng.lognormal(0, 1, 200)
    levels = np.hstack([np.tile(common, (4, 1)), 20 * np.repeat(np.eye(4), 5, axis=1)])
    levels[2:, :200] *= offsets
    own = np.repeat(np.eye(2), 2, axis=1)[:, :, None] * np.ones(220)
    studies = [Study(50 * has, np.log1p(levels) * has, has) for has in own]
    means = merge(studies, logged=True).whole.means
    before, after = (np.std(x[2, :200] - x[0, :200]) for x in (np.log1p(levels), means))
    assert after < before / 4
    assert (means[:, 200:].reshape(4, 4, 5).mean(axis=2).diagonal() > 2).all()


def test_a_study_of_one_type_keeps_a_marker_that_the_other_has_as_ambient_reads():
    levels = np.full((3, 50), 10.0)
    levels[:, 0] = 3, 3, 1000
    own = np.array([[1, 1, 0], [0, 0, 1]])[:, :, None] * np.ones(50)
    studies = [Study(50 * has, np.log1p(levels) * has, has) for has in own]
    assert merge(studies, logged=True).whole.means[2, 0] > 6
