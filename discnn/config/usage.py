"""Where each setting has an effect, and the warnings for those that were set where they have none."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import NamedTuple

import pandas as pd

from discnn.config.methods import METHODS
from discnn.config.settings import SECTION_OF, Settings, is_on_hub
from pairs.manifest import has


@dataclass(frozen=True)
class Facts:
    """What is known once a run's data and network are built: its loss ``terms``, its pairing ``scheme`` and so on."""

    settings: Settings
    manifest: pd.DataFrame
    terms: Collection[str]
    scheme: str | None
    has_stages: bool
    is_transformer: bool = False

    @property
    def backbone(self) -> str:
        return self.settings.network.backbone.lower()

    @property
    def is_plugin(self) -> bool:
        """A user's backbone is handed every network setting, and may use any."""
        return any(entry.startswith("backbone:") for entry in self.settings.plugins)

    @property
    def is_partitioned(self) -> bool:
        return METHODS[self.settings.method].branching == "cut"


class Need(NamedTuple):
    """A condition for a setting to have an effect, and the reason if it fails, which may name other settings."""

    holds: Callable[[Facts], object]
    reason: str


def _term(name: str) -> Need:
    return Need(lambda run: name in run.terms, f"this run of {{method}} has no {name} loss")


def _backbone(*names: str) -> Need:
    return Need(
        lambda run: run.backbone in names or run.is_plugin, f"it is for {' and '.join(names)}, not {{backbone}}"
    )


def _columns(*names: str, lack: str) -> Need:
    return Need(lambda run: has(run.manifest, *names), f"the source has no {lack}")


_GRID = Need(lambda run: run.settings.grid.is_on, "there is no grid of seen cells without --seen")
_CUT = Need(lambda run: run.is_partitioned, "it is for the methods discnn and tied, not {method}")
_POOLED = _CUT._replace(holds=lambda run: run.is_partitioned or METHODS[run.settings.method].pooled)
_PAIRS = Need(lambda run: run.scheme or run.settings.data.motion, "this run of {method} draws no pairs by a scheme")
_THAWED = Need(lambda run: not run.settings.network.freeze, "a frozen backbone's features are computed only once")
_ILAB = _columns("background", "light", "focus", lack="iLab backgrounds, lights and focus")
_SPLIT = Need(lambda run: not run.settings.data.train_on_all, "train_on_all holds nothing out")
_AS_THEY_ARE = Need(lambda run: not run.settings.made.made_views, "synthetic views hold no image out of training")
_POSED = Need(
    lambda run: METHODS[run.settings.method].pose or run.settings.grid.is_on or run.settings.network.erase_pose,
    "{method} trains no pose classes, and only the report's probes use it",
)

# A recipe turns these on where the source or the backbone allows them, so only the user's own choice is reported.
_AS_AVAILABLE = ("orientation", "depth")

# What each setting needs. A test checks that every setting is here.
NEEDS: dict[str, tuple[Need, ...]] = {
    "method seed start plugins format size fit columns turn categories shots train_on_all test_instances trial": (),
    "made_views unseen_cells seen backbone width dropout pooling pretrained freeze code_units hub_config losses": (),
    "batch steps epochs optimizer lr schedule warmup_share momentum weight_decay": (),
    "device devices precision compile checkpoint_every log_every": (),
    "recipe": (Need(lambda run: False, "the run uses {recipe}, and only --recipe chooses another"),),
    "crop_share": (Need(lambda run: run.settings.data.fit in ("crop", "squash"), "it is for fit=crop, not {fit}"),),
    "interpolation": (Need(lambda run: run.settings.data.fit != "own", "fit=own takes the backbone's"),),
    "video_frames": (_columns("step", lack="videos"),),
    "scheme": (_PAIRS, Need(lambda run: not run.settings.data.motion, "the motion file gives the pairs")),
    "motion share_views": (Need(lambda run: run.scheme or "rotation" in run.terms, _PAIRS.reason),),
    "neighbour_degrees": (Need(lambda run: run.scheme == "neighbours", "the pairs are not those of neighbours"),),
    "test_share": (
        _SPLIT,
        _AS_THEY_ARE,
        Need(lambda run: not run.settings.data.test_instances, "the trial names the test objects"),
    ),
    "val_share": (_SPLIT, _AS_THEY_ARE),
    "ilab_categories ilab_light ilab_focus ilab_first_background": (_ILAB,),
    "own_cells fewest_seen train_images val_images cells": (_GRID,),
    "pose_bins factor": (_POSED,),
    "features": (_backbone("small", "alexnet"),),
    "fc6": (_backbone("alexnet"),),
    "quarters": (Need(lambda run: is_on_hub(run.backbone), "it is for Hugging Face models, not {backbone}"),),
    "identity_share": (
        _CUT,
        Need(lambda run: run.settings.topology != "tied" or not run.has_stages, "identity comes from pooled stages"),
    ),
    "pooled_stages": (_POOLED, Need(lambda run: run.has_stages, "it needs a ResNet, small or alexnet, not {backbone}")),
    "object_code": (_CUT,),
    "erase_pose": (Need(lambda run: run.settings.topology != "shared", "{method} has only one embedding"),),
    "transformation_weight": (_term("transformation"),),
    "tie_weight tie_waits": (_term("tie"),),
    "pose_weight objective seen_bonus": (_term("pose"),),
    "spare_unseen": (
        _term("pose"),
        Need(lambda run: run.settings.loss.objective != "crm", "CRM leaves out the unseen cells by itself"),
    ),
    "dro_rate": (Need(lambda run: run.settings.loss.objective == "group-dro", "it is for objective=group-dro"),),
    "object_weight temperature": (_term("object"),),
    "rotation_weight": (Need(lambda run: METHODS[run.settings.method].transformation, "it is for the method discnn"),),
    "viewpoint viewpoint_weight": (
        Need(lambda run: run.settings.method != "baseline", "baseline has no pose embedding"),
        Need(lambda run: run.settings.loss.viewpoint != "off", "viewpoint is off"),
        _AS_THEY_ARE._replace(reason="synthetic views train the whole orientation instead"),
        Need(lambda run: "viewpoint" in run.terms, "the source has no azimuths"),
    ),
    "views": (Need(lambda run: run.scheme or "tie" in run.terms, "this run of {method} draws no pairs"),),
    "orientation": (
        Need(lambda run: run.settings.method != "baseline", "baseline has no pose embedding"),
        Need(lambda run: "orientation" in run.terms, "the source has neither quaternions nor a roll"),
    ),
    "frozen_stages frozen_stages_if_oriented": (
        Need(lambda run: run.has_stages or run.is_transformer, "{backbone} has no stages"),
        _THAWED,
    ),
    "depth": (Need(lambda run: run.is_transformer, "it is for Hugging Face transformers, not {backbone}"),),
    "backbone_lr_share": (_THAWED,),
    "backgrounds roll_degrees tilt_degrees other_objects occlusion other_views studio_views lookalikes": (
        Need(lambda run: run.settings.made.made_views, "it is for synthetic views, as in --recipe clutter"),
    ),
    "pairs_per_object": (
        Need(lambda run: run.scheme or "rotation" in run.terms, _PAIRS.reason),
        Need(lambda run: not run.settings.train.share_views, "share_views draws its own groups"),
    ),
    "blocks": (Need(lambda run: run.settings.train.share_views, "share_views is off"),),
    "final_lr": (Need(lambda run: run.settings.train.schedule != "constant", "the schedule is constant"),),
    "shift zoom rotate_degrees flip brightness contrast saturation": (
        _THAWED,
        _AS_THEY_ARE._replace(reason="synthetic views have their own augmentation"),
    ),
}


def _is_off(name: str, value: object) -> bool:
    return value is False or value in (None, "off", []) or (value == 0 and not name.startswith("ilab"))


def idle_settings(run: Facts, default: Settings, given: Collection[str] = ()) -> list[str]:
    """A sentence for each reason why some settings have no effect on a run.

    Args:
        run: The run, with its settings as they were asked for.
        default: The default recipe. The user did not choose its values, so they are not reported.
        given: The names that the user set, which are reported unless they turn something off.
    """
    values, usual, plain = run.settings.flat(), default.flat(), Settings().flat()
    chosen = {name for name in SECTION_OF if values[name] not in (usual[name], plain[name])} - {
        "recipe",
        *_AS_AVAILABLE,
    }
    chosen = {name for name in chosen | set(given) if not _is_off(name, values.get(name))}
    by_reason: dict[str, list[str]] = {}
    for names, needs in NEEDS.items():
        idle = [name for name in names.split() if name in chosen]
        if idle and (unmet := next((need for need in needs if not need.holds(run)), None)):
            by_reason.setdefault(unmet.reason.format(**values), []).extend(idle)
    sentences = [
        f"The setting {names[0]} has no effect: {reason}."
        if len(names) == 1
        else f"The settings {', '.join(names)} have no effect: {reason}."
        for reason, names in by_reason.items()
    ]
    train = run.settings.train
    if train.final_lr > train.lr and train.schedule != "constant":
        sentences.append(f"final_lr={train.final_lr:g} is above lr={train.lr:g}, so the rate rises as the run goes on.")
    has_patches = run.settings.made.made_views and (run.has_stages or run.is_transformer)
    if run.settings.loss.losses.get("patch") and not has_patches:
        sentences.append("The loss patch has no effect: it needs synthetic views, and a backbone with stages.")
    return sentences
