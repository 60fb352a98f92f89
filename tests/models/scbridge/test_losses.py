"""The losses, against values worked out by hand from the paper's equations."""

from math import exp, log, sqrt

import pytest
import torch

from scbridge.models.scbridge._shared import weighted_cross_entropy
from scbridge.models.scbridge.default import _losses as default
from scbridge.models.scbridge.paper import _losses as losses


def test_class_weights_are_inverse_sizes_with_mean_one():
    # 1/10, 1/40, 1/40 sum to 0.15; times 3 classes.
    weights = losses.class_weights(torch.tensor([10.0, 40.0, 40.0]))
    assert weights.tolist() == pytest.approx([2.0, 0.5, 0.5])


def test_weighted_cross_entropy():
    logits = torch.tensor([[2.0, 0.0], [0.0, 1.0], [9.0, 0.0]])
    targets = torch.tensor([[1.0, 0.0], [1.0, 0.0], [0.0, 1.0]])
    expected = (3 * log(1 + exp(-2)) + 1 * log(1 + exp(1))) / 4
    found = weighted_cross_entropy(logits, targets, torch.tensor([3.0, 1.0, 0.0]))
    assert found.item() == pytest.approx(expected)


def test_cross_entropy_of_no_labelled_cell_is_zero():
    assert weighted_cross_entropy(torch.ones(2, 3), torch.zeros(2, 3), torch.zeros(2)) == 0


def test_prototypes_are_weighted_by_reliability():
    embedding = torch.tensor([[1.0, 0.0], [0.0, 2.0], [4.0, 4.0]])
    memberships = torch.tensor([[0.9, 0, 0], [0.1, 0, 0], [0, 0.5, 0]])
    found, present = losses.prototypes(embedding, memberships)
    torch.testing.assert_close(found, torch.tensor([[0.9, 0.2], [4, 4], [0, 0]]))
    assert present.tolist() == [True, True, False]


def test_prototypes_move_a_tenth_and_absent_classes_stay():
    old = torch.tensor([[1.0, 0.0], [5.0, 5.0]])
    moved = losses.move_prototypes(old, torch.tensor([[0.0, 10.0]]), torch.tensor([[1.0, 0.0]]))
    torch.testing.assert_close(moved, torch.tensor([[0.9, 1.0], [5.0, 5.0]]))


def test_alignment_skips_only_the_class_without_query_cells():
    labelled = torch.tensor([[3.0, 0.0], [0.0, 2.0], [1.0, 0.0]])
    query = torch.tensor([[1.0, 1.0], [0.0, 7.0], [0.0, 0.0]])
    # The first pair is 45 degrees apart: a squared distance of 2 - sqrt(2), over 4 entries.
    found = losses.alignment_loss(labelled, query, torch.tensor([True, True, False]))
    assert found.item() == pytest.approx((2 - sqrt(2)) / 4)


def test_alignment_pulls_a_pair_together():
    query = torch.tensor([[0.0, 1.0]], requires_grad=True)
    losses.alignment_loss(torch.tensor([[1.0, 0.0]]), query, torch.tensor([True])).backward()
    assert query.grad[0, 0] < 0


def test_structure_loss():
    projections = torch.tensor([[1.0, 0.0], [0.6, 0.8], [-0.6, 0.8]])
    adjacency = torch.tensor([[1.0, 1, 0], [1, 1, 0], [0, 0, 1]])
    # Similarities: 0.6 for the linked pair, 0.28 for an unlinked one, and -0.6, which counts as 0.
    expected = 2 * ((0.4**2 - 0.01) + (0.28**2 - 0.01)) / 9
    assert losses.structure_loss(projections, adjacency).item() == pytest.approx(expected)


def test_default_structure_loss_is_zero_for_a_scaled_rotation():
    points = torch.randn(40, 2, generator=torch.Generator().manual_seed(0))
    z, scales, groups = 3 * points.flip(1) + 1, torch.full((40,), 3.0), torch.arange(40) % 2
    assert default.structure_loss(z, points, scales, groups) < 0.01
    assert default.structure_loss(z * torch.tensor([1, 0]), points, scales, groups) > 1


def test_default_structure_loss_lets_a_novel_group_move_only_away():
    points, ones = torch.tensor([[0.0], [4.0], [0.0], [4.0]]), torch.ones(4)
    known, novel = torch.tensor([0, 1, 0, 1]), torch.tensor([0, -1, 0, -1])
    assert default.structure_loss(points / 4, points, ones, known) == 0
    assert default.structure_loss(points * 4, points, ones, novel) == 0
    assert default.structure_loss(points / 4, points, ones, novel).item() == pytest.approx(3)


def test_default_alignment_sees_the_place_and_the_shape_of_reliable_cells():
    cells, anchors = torch.randn(2, 200, 4, generator=torch.Generator().manual_seed(0))
    types, first = torch.zeros(200), torch.arange(200) < 100

    def loss(z, weights):
        return default.alignment_loss(z, anchors, types, weights, 2, 0.1).item()

    ones, moved = torch.ones(200), cells + 5 * first[:, None]
    # Half the mean distance, and the spread for each of two points that picks its own side.
    mixed = torch.pdist(cells).mean().item() / 2 + 2 * (0.5 + 0.5)
    assert loss(cells, ones) == pytest.approx(mixed, abs=0.2)
    assert loss(moved, ones) > mixed + 1
    assert loss(cells * torch.tensor([2, 0, 0, 0]), ones) > mixed + 1
    assert loss(moved, 1.0 * ~first) == pytest.approx(loss(cells, 1.0 * ~first), abs=1e-2)


def test_default_alignment_does_not_crowd_cells_onto_one_mean_profile():
    cells = torch.randn(100, 4, generator=torch.Generator().manual_seed(0))
    arguments = torch.zeros(100, 4), torch.zeros(100), torch.ones(100)
    with_neighbours, without = (default.alignment_loss(cells, *arguments, x, 0.1) for x in (2, 0))
    assert 0 < with_neighbours - without < 0.05
