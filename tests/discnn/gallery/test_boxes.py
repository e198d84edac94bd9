"""Stitching tiles, and electing boxes from cells' votes, on hand-made input."""

import numpy as np
import pytest
from scipy.special import logit

from discnn.gallery import boxes
from discnn.models.patch_features import BOX_UNIT

TILE, SIDE = 32, 8


def patch_means(pixels):
    """Stands in for a backbone that sees nothing but each 4 x 4 patch, so tiling must change nothing."""
    return pixels.reshape(len(pixels) // 4, 4, -1, 4, 3).mean(axis=(1, 3))


@pytest.mark.parametrize("rows", [1, 3, 8, 9, 14, 15, 16, 29])
@pytest.mark.parametrize("columns", [1, 7, 8, 9, 22, 40])
def test_stitched_tiles_equal_the_whole_image(rows, columns):
    pixels = np.random.default_rng(0).integers(0, 256, (4 * rows, 4 * columns, 3), np.uint8)
    found = boxes.grid_features(pixels, max(rows, columns) / SIDE, TILE, SIDE, patch_means)
    np.testing.assert_array_equal(found, patch_means(pixels))


def test_each_patch_comes_from_the_tile_in_which_it_is_most_central():
    in_tile = np.dstack(np.indices((SIDE, SIDE)))
    found = boxes.grid_features(np.zeros((32, 56, 3), np.uint8), 14 / SIDE, TILE, SIDE, lambda tile: in_tile)
    assert found[0, :, 1].tolist() == [0, 1, 2, 3, 4, 5, 6, 1, 2, 3, 4, 5, 6, 7]


@pytest.mark.parametrize("shape", [(1, 1), (1, 500), (500, 1), (3, 2), (97, 211), (1000, 33)])
@pytest.mark.parametrize(("tile", "tiles"), [(32, 0.65), (32, 1), (32, 2.67), (30, 3.3)])
def test_any_image_gives_whole_tiles_and_a_grid_in_its_proportions(shape, tile, tiles):
    def encode(pixels):
        assert pixels.shape == (tile, tile, 3)
        return pixels[np.ix_(*[np.arange(SIDE) * tile // SIDE + 1] * 2)]

    found = boxes.grid_features(np.full((*shape, 3), 200, np.uint8), tiles, tile, SIDE, encode)
    assert found.shape[:2] == tuple(max(round(length / max(shape) * tiles * SIDE), 1) for length in shape)
    assert (found == 200).all()


def cells(objects, rows=20, columns=30):
    """A perfect detector's output. Each object is its box, the part that shows, and its score, in cells."""
    embeddings, values = np.ones((rows, columns, len(objects) or 1)), np.full((rows, columns, 5), -9.0)
    for number, (box, (left, top, right, bottom), score) in enumerate(objects):
        for y in range(top, bottom):
            for x in range(left, right):
                reach = np.array([x + 0.5 - box[0], y + 0.5 - box[1], box[2] - x - 0.5, box[3] - y - 0.5])
                values[y, x] = logit(score), *np.log(reach / BOX_UNIT)
                embeddings[y, x] = 3 * np.eye(len(objects))[number]
    return embeddings, values


def elected(objects):
    return boxes.elected(boxes.votes(*cells(objects), (300, 200)), 10)


def test_every_cell_votes_for_the_whole_box_in_the_images_pixels():
    found = boxes.votes(*cells([((2, 3, 34, 9), (2, 3, 5, 9), 0.8)]), (300, 400))
    np.testing.assert_allclose(found.corners, [[20, 60, 300, 180]] * 18)
    np.testing.assert_allclose(found.scores, 0.8)


def test_touching_objects_stay_apart_and_a_hidden_one_keeps_its_box():
    left, right, behind = (2, 2, 8, 12), (8, 2, 14, 12), (11, 8, 21, 18)
    found = elected([(left, left, 0.8), (right, right, 0.9), (behind, (14, 8, 21, 18), 0.7)])
    np.testing.assert_allclose(found.corners, np.multiply([right, left, behind], 10))
    np.testing.assert_allclose(found.embeddings, np.eye(3)[[1, 0, 2]], atol=1e-6)
    assert found.scores[:2] == pytest.approx([0.9, 0.8])


def test_near_votes_are_averaged_and_a_lone_vote_scores_little():
    halves = [((2, 2, 12, 12), (3, 2, 7, 12), 0.9), ((3, 2, 13, 12), (7, 2, 11, 12), 0.9)]
    found = elected([*halves, ((18, 2, 28, 12), (20, 5, 21, 6), 0.95)])
    sure = found.scores > 0.2
    np.testing.assert_allclose(found.corners[sure], [[25, 20, 125, 120]])


def test_no_votes_give_no_boxes_and_levels_repeat_none():
    box = (2, 2, 8, 12)
    assert elected([]).corners.shape == (0, 4)
    found = boxes.merged([elected([(box, box, 0.7)]), elected([]), elected([((2, 2, 8, 13), box, 0.9)])])
    np.testing.assert_allclose(found.corners, [[20, 20, 80, 130]])
