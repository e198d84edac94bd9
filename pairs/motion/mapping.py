"""COLMAP's structure from motion on our matches, which also checks a stated focal length."""

import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from pairs.io.colmap import load_pycolmap, quietly
from pairs.io.progress import warn
from pairs.motion.features import FEWEST_INLIERS, MAX_ERROR_PIXELS
from pairs.motion.footage import Footage, Link
from pairs.motion.model import SparseModel
from pairs.motion.verification import Verified, verify
from pairs.motion.views import fov_of

_FOCAL_TOLERANCE = 0.03


class Scene:
    """The verified matches of some ``links``, and the ``models`` that they make, largest first.

    ``focals`` has the stated focal length of each view that has one, unless the images contradict it.
    """

    def __init__(self, footage: Footage, links: list[Link]) -> None:
        self.footage, views = footage, {end: footage.views[end] for link in links for end in link}
        self.focals = {place: view.focal for place, view in views.items() if view.focal}
        with quietly():
            self.verified = {link: verify(*footage.rays(link, [views[end].guess for end in link])) for link in links}
            self.models = _models(footage, self.verified, hold_focal=False)
            if self.models and _contradicts(self.models[0], self.focals):
                self.focals = {}
            elif len(self.focals) == len(views):
                self.models = _models(footage, self.verified, hold_focal=True)

    def models_of(self, link: Link) -> list[SparseModel]:
        """The models that hold both views, or else one of those two alone.

        Two views cannot tell the focal length, and two views of a plane fit two motions.
        """
        models = [model for model in self.models if model.images.keys() >= set(link)]
        if models or self.verified[link].planar or not self.focals.keys() >= set(link):
            return models
        with quietly():
            return _models(self.footage, {link: self.verified[link]}, hold_focal=True, fewest=2)


def _contradicts(model: SparseModel, stated: Mapping[int, float]) -> bool:
    if model.zooms and stated:
        warn("The stated field of view is not used, because the images show that it changes.")
        return True
    wrong = [
        view
        for view in sorted(stated.keys() & model.images)
        if abs(np.log(stated[view] / abs(model.focal(view)))) > max(3 * model.focal_error(view), _FOCAL_TOLERANCE)
    ]
    if 2 * len(wrong) <= len(model.images):
        return False
    given, found = fov_of(stated[wrong[0]]), fov_of(model.focal(wrong[0]))
    warn(f"The stated field of view of {given:.1f} degrees is not used, because the images show about {found:.0f}.")
    return True


def _models(
    footage: Footage, verified: Mapping[Link, Verified], hold_focal: bool, fewest: int = 3
) -> list[SparseModel]:
    pycolmap = load_pycolmap()
    links = {link: found.inliers for link, found in verified.items() if found.inliers.any()}
    # With a wrong focal length, a camera that only turns seems to have parallax, and would get a false model.
    if sum(not verified[link].pan for link in links) < max(fewest - 1, len(links) / 10):
        return []
    options = pycolmap.IncrementalPipelineOptions(
        min_model_size=fewest,
        structure_less_registration_fallback=False,
        extract_colors=False,
        random_seed=0,
        num_threads=1,  # more would not repeat exactly
        init_num_trials=20,
        max_focal_length_ratio=100,
        ba_refine_focal_length=not hold_focal,
        ba_refine_extra_params=fewest > 2,
        ba_global_frames_ratio=1.5,
        ba_global_points_ratio=1.5,
        ba_global_max_refinements=2,
        ba_global_function_tolerance=1e-5,
        ba_local_function_tolerance=1e-4,
        ba_local_max_refinements=1,
        mapper={
            "abs_pose_min_num_inliers": FEWEST_INLIERS,
            "init_max_error": MAX_ERROR_PIXELS / 2,  # a looser bound can start from a wrong motion
            "abs_pose_max_error": 2 * MAX_ERROR_PIXELS,
            "filter_max_reproj_error": MAX_ERROR_PIXELS,
        },
        triangulation={"ignore_two_view_tracks": False},
    )
    with tempfile.TemporaryDirectory() as scratch:
        with pycolmap.Database.open(file := Path(scratch, "matches.db")) as database:
            _store(database, footage, links)
        found = pycolmap.incremental_mapping(file, scratch, scratch, options).values()
    models = [SparseModel(one, hold_focal) for one in found if one.num_reg_images() >= fewest and one.points3D]
    return sorted((one for one in models if len(one.images) >= fewest), key=lambda one: -len(one.images))


def _store(database: Any, footage: Footage, links: Mapping[Link, np.ndarray]) -> None:
    """Give COLMAP the inliers, in square images of the size at which features were found."""
    pycolmap, cameras, ids, points = load_pycolmap(), dict[object, int](), {}, {}
    views = {place: footage.views[place] for place in sorted({end for link in links for end in link})}
    half = round(1 / np.median([view.pixel for view in views.values()]))
    for place, view in views.items():
        if view.camera not in cameras:
            values = [view.guess * half, half, half, 0]
            camera = pycolmap.Camera(model="SIMPLE_RADIAL", width=2 * half, height=2 * half, params=values)
            camera.has_prior_focal_length = True
            cameras[view.camera] = database.write_camera(camera)
        ids[place] = database.write_image(pycolmap.Image(name=str(place), camera_id=cameras[view.camera]))
        # As complex numbers, points can be sorted and searched.
        points[place], first = np.unique(view.features.points @ [1, 1j], return_index=True)
        database.write_keypoints(ids[place], (half * (1 + view.centred(view.features.points[first]))).astype("f4"))
    for link, inliers in links.items():
        ends = zip(link, footage.matches[link], strict=True)
        found = np.column_stack([points[view].searchsorted(end[inliers] @ [1, 1j]) for view, end in ends])
        geometry = pycolmap.TwoViewGeometry(inlier_matches=found.astype(np.uint32))
        geometry.config = pycolmap.TwoViewGeometryConfiguration.CALIBRATED
        database.write_two_view_geometry(ids[link[0]], ids[link[1]], geometry)
