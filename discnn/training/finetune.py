"""Fine-tuning: starting a run from another run's weights."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from discnn.config.methods import METHODS
from discnn.config.overrides import validate
from discnn.config.settings import SECTION_OF, Settings
from discnn.data.dataset import source_pairs
from discnn.models.model import load_model
from discnn.models.topologies import ABOVE_FEATURES, Network
from discnn.recipes import changes_for_method, resolve
from pairs.errors import InputError, some
from pairs.io.progress import console, warn
from pairs.manifest import has
from pairs.readers import read_source

# The architecture and the preprocessing must match the weights, so they come from the parent run.
NETWORK_KEYS = {name for name, section in SECTION_OF.items() if section == "network"} - {"dropout", "freeze"}
NETWORK_KEYS |= {"size", "fit", "crop_share", "interpolation"}
# These only add layers beside the backbone, so they go with the recipe and the method.
_ADDED = {"pooled_stages", "object_code", "erase_pose"}
# Where each part of a network looks for its weights, in order.
_DONORS = {
    "trunk": ("trunk", "identity_branch"),
    "identity_branch": ("identity_branch", "trunk"),
    "pose_branch": ("pose_branch", "trunk"),
}


class Transfer(NamedTuple):
    """The names of tensors by outcome. ``misfits`` changed shape, and ``left_behind`` exist only in the parent."""

    loaded: list[str]
    new: list[str]
    misfits: list[str]
    left_behind: list[str]


def finetune_settings(parent: Path, source: Path, recipe: str | None, given: Mapping[str, object]) -> Settings:
    """The parent's network, trained by ``recipe`` or else as the parent was, with ``given`` on top."""
    own = load_model(parent, "cpu").settings.flat()
    network = {name: own[name] for name in NETWORK_KEYS - _ADDED if not ("backbone" in given and name == "hub_config")}
    changes = network | {"start": str(parent.absolute())} | dict(given)
    if recipe is None:
        settings = _as_trained(own, changes)
        if "method" not in given and (lack := _lack(settings, source)):
            console.print(f"{lack}, so this run uses --method baseline: one classifier over the whole top layer.")
            settings = _as_trained(own, changes | {"method": "baseline"})
    else:
        # With the parent's seed, the same source is split the same way.
        settings = resolve(recipe, **{"seed": own["seed"]} | changes)
        asked = resolve(recipe, method=settings.method).flat()
        if other := [
            f"{k}={v}" for k, v in sorted(network.items()) if v != asked[k] and k not in [*given, "hub_config"]
        ]:
            console.print(f"The network is that of {parent}, not the recipe's: {', '.join(other)}.")
    if settings.network.freeze and settings.network.pooled_stages and "pooled_stages" not in given:
        return settings.changed(pooled_stages=own["pooled_stages"])  # new ones would stay untrained
    return settings


def _as_trained(own: dict[str, object], changes: dict[str, object]) -> Settings:
    sections = (None, "network", "loss", "train", "augment", "made")
    kept = {name: value for name, value in own.items() if SECTION_OF[name] in sections or name == "val_share"}
    if changes.keys() & {"steps", "epochs"}:
        kept |= {"steps": None, "epochs": None}
    return validate(kept | changes_for_method(own, str(changes.get("method", own["method"]))) | changes)


def _lack(settings: Settings, source: Path) -> str | None:
    if settings.made.made_views:
        return None
    method, found = METHODS[settings.method], read_source(source, settings.data.format, settings.data.reading)
    if method.transformation and settings.data.shots and found.scheme:
        return "A few-shot subset has too few pairs of views"
    if (
        method.transformation
        and not settings.data.scheme
        and not len(source_pairs(found, settings.data, required=False))
    ):
        return "The source has no pairs of views"
    if method.pose and not any(has(found.manifest, name) for name in ("pose", "azimuth", "rotation")):
        return "The source has no poses"
    return None


def copy_weights(parent: Network, child: Network) -> Transfer:
    """Copy every tensor but the heads', whose classes are the new data's."""
    donors, result, used = parent.state_dict(), Transfer([], [], [], []), set()
    for name, tensor in child.state_dict().items():
        part, dot, rest = name.partition(".")
        candidates = [] if part == "heads" else [donor + dot + rest for donor in _DONORS.get(part, (part,))]
        found = next((candidate for candidate in candidates if candidate in donors), None)
        if found is None:
            result.new.append(name)
        elif donors[found].shape != tensor.shape:
            result.misfits.append(f"{name} was {tuple(donors[found].shape)} and is {tuple(tensor.shape)}")
        else:
            tensor.copy_(donors[found])
            result.loaded.append(name)
        used.add(found)
    result.left_behind.extend(name for name in donors if name not in used)
    return result


def start_from(parent: str, child: Network, settings: Settings) -> None:
    """Give ``child`` a run's weights, and print which parts of the network got them."""
    model = load_model(parent, "cpu")
    done = copy_weights(model.network, child)
    if not any(name.endswith("weight") and child.state_dict()[name].ndim > 1 for name in done.loaded):
        raise InputError(
            f"No layer of {parent} ({model.settings.network.backbone}) fits this network. "
            "Leave out --backbone and the width, which come from that run."
        )
    lists = {f"Loaded from {parent}": done.loaded, "Starting anew": done.new, "Not used": done.left_behind}
    for title, names in lists.items():
        if names:
            console.print(f"{title} ({len(names)} tensors): {some(_parts(names), 6)}")
    if done.misfits:
        warn(f"These tensors changed shape, and start anew too: {some(done.misfits)}.")
    if settings.network.freeze and any(not name.startswith(ABOVE_FEATURES) for name in done.new + done.misfits):
        raise InputError("freeze would leave the new layers untrained. Keep the run's network, or pass --no-freeze.")


def _parts(tensors: list[str]) -> list[str]:
    """The modules that hold these tensors, two levels deep: ``trunk.stem`` for ``trunk.stem.0.weight``."""
    return list(dict.fromkeys(".".join(name.split(".")[:2]) for name in tensors))
