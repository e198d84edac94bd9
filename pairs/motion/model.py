"""One COLMAP reconstruction, and which of its rotations the images determine."""

import copy
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from pairs.io.colmap import load_pycolmap
from pairs.motion.features import FEWEST_INLIERS, MAX_ERROR_PIXELS
from pairs.rotations import degrees_between

RIVAL_DEGREES = 2.0
_MAX_FOCAL_ERROR, _MAX_ERROR_DEGREES = 0.05, 1.0
# Standard errors assume this noise in each coordinate. SIFT's is about half of it, but is not independent.
_NOISE_PIXELS = 0.5
UNKNOWN_FOCAL_LENGTH = "the focal length is not known well enough"
_FEWEST_POINTS = 2 * FEWEST_INLIERS
# The mirrored solution is ruled out by this median error before bundle adjustment, or by this ratio of costs after it.
_HOPELESS_PIXELS, _RIVAL_COST_RATIO = 50.0, 1.2


class SparseModel:
    """A reconstruction after a last bundle adjustment. A view is named by its place in the footage.

    With little perspective, a scene and its mirror image in depth look alike, and turn in opposite ways (the Necker
    reversal). So both are adjusted, and the better one is kept. The other is a rival if it fits nearly as well.
    If a focal length for each view fits clearly better than one for all, the camera zoomed, and that is kept.
    """

    def __init__(self, reconstruction: Any, hold_focal: bool) -> None:
        mirrored, candidates = _mirrored(reconstruction), [reconstruction]
        if np.median(_point_errors(mirrored)) < _HOPELESS_PIXELS:
            candidates.append(mirrored)
        adjusted = [(one, _adjust(one, hold_focal)) for one in candidates]
        (best, adjuster), *others = sorted(adjusted, key=lambda one: _cost(one[0]))
        self.zooms = False
        if not hold_focal:
            zoom_adjuster = _adjust(zoomed := _with_a_camera_for_each_view(best), hold_focal=False)
            if _RIVAL_COST_RATIO * _cost(zoomed) < _cost(best):
                best, adjuster, self.zooms = zoomed, zoom_adjuster, True
        pycolmap = load_pycolmap()
        self._reconstruction, self._hold_focal = best, hold_focal  # the images point into the reconstruction
        self._rivals = [one for one, _ in others if _cost(one) < _RIVAL_COST_RATIO * _cost(best)]
        self._covariance = pycolmap.estimate_ba_covariance(pycolmap.BACovarianceOptions(), best, adjuster)
        images = map(best.image, best.reg_image_ids() if self._covariance else [])
        self.images = {int(image.name): image for image in images if image.num_points3D >= _FEWEST_POINTS}

    def orientation(self, view: int) -> np.ndarray:
        return self.images[view].cam_from_world().rotation.matrix()

    def focal(self, view: int) -> float:
        camera = self.images[view].camera
        return camera.focal_length / camera.principal_point_x

    def focal_error(self, view: int) -> float:
        """The focal length's standard error, as a share of it."""
        if self._hold_focal:
            return 0.0
        values = self.images[view].camera.params
        return _NOISE_PIXELS * self._covariance.get_other_params_cov(values)[0, 0] ** 0.5 / abs(values[0])

    def rotation(self, left: int, right: int) -> np.ndarray:
        return self.orientation(right) @ self.orientation(left).T

    def rotation_error(self, left: int, right: int) -> float:
        """The standard error of ``rotation`` in degrees, which includes the effect of the focal length's."""
        ids = self.images[left].image_id, self.images[right].image_id
        blocks = [[self._covariance.get_cam_cross_cov_from_world(one, other) for other in ids] for one in ids]
        # The image that fixes the model's frame has no covariance.
        joint = np.block([[np.zeros((3, 3)) if one is None else one[:3, :3] for one in row] for row in blocks])
        jacobian = 2 * np.hstack([-self.rotation(left, right), np.eye(3)])  # Ceres measures half angles
        return float(np.degrees(_NOISE_PIXELS * np.sqrt(abs(np.trace(jacobian @ joint @ jacobian.T)))))

    def fault(self, left: int, right: int) -> str:
        """Why the rotation between two of the model's views is not reliable, or nothing."""
        if not max(self.focal_error(left), self.focal_error(right)) < _MAX_FOCAL_ERROR:
            return UNKNOWN_FOCAL_LENGTH
        for rival in self._rivals:
            first, second = (rival.image(self.images[end].image_id).cam_from_world() for end in (left, right))
            other = (second * first.inverse()).rotation.matrix()
            if degrees_between(other, self.rotation(left, right)) > RIVAL_DEGREES:
                return "two rotations fit equally well"
        return "" if self.rotation_error(left, right) < _MAX_ERROR_DEGREES else "the matches leave the angle open"


def _adjust(reconstruction: Any, hold_focal: bool) -> Any:
    pycolmap = load_pycolmap()
    options = pycolmap.BundleAdjustmentOptions(refine_focal_length=not hold_focal, print_summary=False)
    options.refine_extra_params = reconstruction.num_reg_images() > 2
    options.ceres.loss_function_type = pycolmap.LossFunctionType.CAUCHY
    options.ceres.solver_options.num_threads = 1
    options.ceres.solver_options.function_tolerance = 1e-5
    config = pycolmap.BundleAdjustmentConfig()
    config.fix_gauge(pycolmap.BundleAdjustmentGauge.TWO_CAMS_FROM_WORLD)
    for image in reconstruction.reg_image_ids():
        config.add_image(image)
    adjuster = pycolmap.create_default_ceres_bundle_adjuster(options, config, reconstruction)
    adjuster.solve()
    return adjuster


def _mirrored(reconstruction: Any) -> Any:
    """Points are reflected in their centre, and each camera makes half a turn about its line of sight to it."""
    pycolmap, mirrored = load_pycolmap(), copy.deepcopy(reconstruction)
    centre = np.median([point.xyz for point in mirrored.points3D.values()], axis=0)
    for point in mirrored.points3D.values():
        point.xyz = 2 * centre - point.xyz
    for frame in map(mirrored.frame, mirrored.reg_frame_ids()):
        sight = frame.rig_from_world * centre
        half_turn = Rotation.from_rotvec(np.pi * sight / np.linalg.norm(sight)).as_matrix()
        turn = half_turn @ frame.rig_from_world.rotation.matrix()
        frame.rig_from_world = pycolmap.Rigid3d(pycolmap.Rotation3d(turn), sight - turn @ centre)
    return mirrored


def _with_a_camera_for_each_view(reconstruction: Any) -> Any:
    pycolmap = load_pycolmap()
    copied = pycolmap.Reconstruction()
    for image in map(reconstruction.image, reconstruction.reg_image_ids()):
        camera = copy.copy(image.camera)
        camera.camera_id = image.image_id
        copied.add_camera_with_trivial_rig(camera)
        keypoints = np.array([point.xy for point in image.points2D])
        own = pycolmap.Image(image.name, keypoints, camera_id=camera.camera_id, image_id=image.image_id)
        copied.add_image_with_trivial_frame(own, image.cam_from_world())
    for point in reconstruction.points3D.values():
        copied.add_point3D(point.xyz, point.track)
    return copied


def _point_errors(reconstruction: Any) -> np.ndarray:
    reconstruction.update_point_3d_errors()
    return np.array([point.error for point in reconstruction.points3D.values()])


def _cost(reconstruction: Any) -> float:
    return float((np.fmin(_point_errors(reconstruction), MAX_ERROR_PIXELS) ** 2).sum())
