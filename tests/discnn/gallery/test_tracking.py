import numpy as np
import pytest

from discnn.gallery.answers import Detection
from pairs.errors import InputError
from pairs.io.videos import frames_at_rate
from tests.discnn.gallery.shelves import find_colours, scene, stand_in, write_video

ROW = [(name, [30 + 70 * place, 60, 70 + 70 * place, 140]) for place, name in enumerate(["p0"] * 6 + ["p1"] * 3)]


@pytest.fixture(autouse=True)
def detector(monkeypatch):
    stand_in(monkeypatch)


def test_a_pan_there_and_back_counts_each_product_once(shop, tmp_path, command):
    """From frame to frame the camera moves by the products' spacing, so each takes its neighbour's place."""
    shelf, lefts = scene(ROW, 700), [*range(0, 351, 70), *range(315, 0, -45)]
    video = write_video(tmp_path / "pan.avi", [shelf[:, left : left + 320] for left in lefts], fps=5)
    results = shop.detect(video)
    assert [one.time for one in results] == pytest.approx(np.arange(len(lefts)) / 5)
    assert results[0].counts == {"p0": 5} and results[0].video_counts == {"p0": 6, "p1": 3}
    code, out, _ = command("detect", shop.folder, video, "--fps", 5, "--out", tmp_path / "page.html")
    assert code == 0 and out.endswith("Counts\n    6  p0\n    3  p1\n") and "13 frames  9 known" in out
    assert "pan.avi at 0.40 s" in (tmp_path / "page.html").read_text(encoding="utf-8")


def test_products_on_a_conveyor_are_followed_through_a_missed_frame(shop, tmp_path):
    def frame(step):
        lefts = [15 * step - 120 * place for place in range(3) if (step, place) != (9, 0)]
        return scene([("p2", [left, 60, left + 50, 130]) for left in lefts if left > -40])

    assert shop.detect(write_video(tmp_path / "belt.avi", list(map(frame, range(24))), 5))[0].video_counts == {"p2": 3}


def test_a_track_is_named_by_all_its_frames(shop, tmp_path, monkeypatch):
    answers = iter([{}, {"object": "p3", "pose": [[1]]}, {"known": False, "confidence": 0.2}, {}, {}])
    stand_in(monkeypatch, lambda *given: [Detection(find_colours(*given)[0] | {"confidence": 0.9} | next(answers))])
    results = shop.detect(write_video(tmp_path / "still.avi", [scene(ROW[:1])] * 5, 5))
    for [one] in (result.detections for result in results):
        assert (one.track, one.object, one.known, one.pose) == (1, "p0", True, None)
        assert one.confidence == pytest.approx((3 * 0.9 + 0.2) / 5)


def test_a_flicker_is_not_counted_but_a_swap_and_a_cut_are(shop, tmp_path):
    box = ROW[0][1]
    frames = [scene([("p0", box)]), scene([("p0", box), ("p3", [200, 50, 250, 99])]), scene([("p0", box)])]
    frames += [scene([("p1", box)])] * 2 + [scene([("p1", box)], seed=1)] * 2
    assert shop.detect(write_video(tmp_path / "cuts.avi", frames, 5))[0].video_counts == {"p0": 1, "p1": 2}


def test_identify_takes_a_rate_and_gives_times(shop, tmp_path):
    video = write_video(tmp_path / "clip.avi", [scene([], 96, 96)] * 30)
    assert [(one.frame, one.time) for one in shop.identify(video, fps=1)] == [(0, 0), (10, 1), (20, 2)]
    assert len(answers := shop.identify(tmp_path / "clip.avi")) == 24 and answers[-1].time == answers[-1].frame / 10
    for fps in (0, -1, float("nan"), float("inf")):
        with pytest.raises(InputError, match="--fps"):
            shop.detect(video, fps=fps)


@pytest.mark.parametrize("fps", [0.1, 2.5, 7, 30, 100])
def test_frames_are_those_on_show_at_each_moment(fps):
    times = np.cumsum([0, *np.random.default_rng(0).uniform(10, 90, 99)])
    shown = {np.flatnonzero(times <= moment + 2)[-1] for moment in np.arange(0, times[-1] + 2, 1000 / fps)}
    assert frames_at_rate(times, fps).tolist() == sorted(shown)
