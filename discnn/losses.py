"""The loss terms, and ``LOSSES``, the one table of them. The first three make Equation 1 of Zhao et al.:

    L = L(category) + lambda1 L(transformation) + lambda2 ||identity(left) - identity(right)||

Each term is a mean over the samples that have its label, so pairs without a category and single images
without a partner can share a batch. The functions of plain tensors serve in any training loop.
"""

from collections.abc import Callable, Collection
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from discnn.config.settings import LossSettings
from discnn.models.cells import NEVER
from discnn.models.heads import Outputs
from pairs.errors import InputError

UNLABELLED = -1
# The square root has no gradient at zero. The authors clamp at the same value.
_SMALLEST_SQUARE = 1e-6


class Targets(NamedTuple):
    """The labels of one batch. -1 stands for no label, and a row of zeros for an unknown angle.

    Attributes:
        category, pose, object: Class numbers, (images,).
        left, right: Which of the batch's images form each pair, (pairs,).
        transformation: The class of each pair's change of view, (pairs,).
        uses: For how many pairs each image's labels count, (images,). It exceeds 1 where pairs share views.
        viewpoint: Unit vectors towards the camera, (images, 3).
        rotation: Each pair's rotation as a flat matrix, (pairs, 9), or (pairs, alternatives, 9) with symmetries.
        orientation: Each image's rotation from object to camera, (images, alternatives, 9).
        points: Corresponding points in a pair's synthetic views, (images, points, 2) from -1 to 1, or NaN.
        spared_categories, spared_poses: Logit adjustment, (images, classes). True for the classes that are
            left out of an image's softmax.
        cell_weights: GroupDRO's factor on each image's category and pose loss, (images,).
    """

    category: Tensor
    pose: Tensor
    left: Tensor
    right: Tensor
    transformation: Tensor
    uses: Tensor | None = None
    viewpoint: Tensor | None = None
    rotation: Tensor | None = None
    object: Tensor | None = None
    spared_categories: Tensor | None = None
    spared_poses: Tensor | None = None
    orientation: Tensor | None = None
    points: Tensor | None = None
    cell_weights: Tensor | None = None


def masked_cross_entropy(
    logits: Tensor, labels: Tensor, uses: Tensor | None = None, factors: Tensor | None = None
) -> Tensor:
    """Cross-entropy that ignores the samples without a label.

    Args:
        logits: (samples, classes).
        labels: (samples,), with -1 for none. If all are, the loss is zero and the head still gets a gradient.
        uses: How many times each sample counts, (samples,). Once by default.
        factors: A factor on each sample's loss, (samples,). Unlike ``uses``, it does not enter the mean's divisor.

    Example:
        >>> masked_cross_entropy(torch.zeros(2, 4), torch.tensor([3, -1]))  # log(4)
    """
    losses = functional.cross_entropy(logits.float(), labels, ignore_index=UNLABELLED, reduction="none")
    losses, counts = losses if factors is None else losses * factors, _counts(labels, uses)
    return (losses * counts).sum() / counts.sum().clamp(min=1)


def masked_distance(guesses: Tensor, truth: Tensor, uses: Tensor | None = None) -> Tensor:
    """The mean Euclidean distance to the rows of ``truth`` that are not zero.

    Between directions or rotation matrices this is the chord of the angle, so 359 degrees lies next to 0. Where
    ``truth`` is (samples, alternatives, units), as for a symmetric object, the nearest alternative counts.
    """
    squares = (guesses[:, None] - truth.reshape(len(truth), *truth.shape[1:-1] or (1,), truth.shape[-1])).square()
    distances, counts = squares.sum(dim=2).amin(dim=1).clamp(min=_SMALLEST_SQUARE).sqrt(), _counts(truth, uses)
    return (distances * counts).sum() / counts.sum().clamp(min=1)


def _counts(truth: Tensor, uses: Tensor | None) -> Tensor:
    known = truth != UNLABELLED if truth.ndim == 1 else truth.flatten(1).any(dim=1)
    return known if uses is None else known * uses


def identity_tie(left: Tensor, right: Tensor) -> Tensor:
    """disCNN's tie loss: the mean Euclidean distance between the identity embeddings of two views of an object.

    Args:
        left, right: The identity embeddings of each pair's two views, (pairs, units).

    Example:
        >>> identity_tie(torch.zeros(1, 2), torch.tensor([[3.0, 4.0]]))  # 5
    """
    squares = (left.float() - right.float()).square().sum(dim=1)
    return squares.clamp(min=_SMALLEST_SQUARE).sqrt().sum() / max(len(squares), 1)


def object_contrast(embeddings: Tensor, objects: Tensor, temperature: float = 0.1) -> Tensor:
    """The supervised contrastive loss (Khosla et al., 2020) of unit-length (images, units) embeddings, by object.

    An image's positives are the other views of its object in the batch. An image whose object is -1 is ignored.
    """
    known = objects != UNLABELLED
    others = known & ~torch.eye(len(embeddings), dtype=torch.bool, device=embeddings.device)
    same = others & (objects[:, None] == objects)
    picks = (embeddings.float() @ embeddings.float().T / temperature).masked_fill(~others, NEVER).log_softmax(dim=1)
    losses = -(picks * same).sum(dim=1) / same.sum(dim=1).clamp(min=1)
    return losses.sum() / same.any(dim=1).sum().clamp(min=1)


def patch_tie(
    left: Tensor, right: Tensor, left_points: Tensor, right_points: Tensor, temperature: float = 0.1
) -> Tensor:
    """A contrastive loss on patch tokens: each point of a left view must match the same point of the right view.

    Args:
        left, right: Feature maps, (pairs, channels, height, width).
        left_points, right_points: (pairs, points, 2) as x and y from -1 to 1. NaN points are ignored.
    """
    if left.is_mps:  # torch 2.11 has no gradient of grid_sample there
        return patch_tie(left.cpu(), right.cpu(), left_points.cpu(), right_points.cpu(), temperature).to(left.device)
    known = ~left_points.isnan().any(dim=2).flatten()
    first, second = (
        functional.normalize(
            functional.grid_sample(maps.float(), points.nan_to_num()[:, None], align_corners=False)
            .movedim(1, -1)
            .flatten(0, 2)
        )
        for maps, points in ((left, left_points), (right, right_points))
    )
    logits = (first @ second.T / temperature).masked_fill(~known, NEVER)
    return masked_cross_entropy(logits, torch.arange(len(known), device=known.device).masked_fill(~known, UNLABELLED))


def _classified(logits: Tensor | None, labels: Tensor, batch: Targets, spared: Tensor | None) -> Tensor | None:
    if logits is None:
        return None
    logits = logits if spared is None else logits.masked_fill(spared, NEVER)
    return masked_cross_entropy(logits, labels, batch.uses, batch.cell_weights)


def _regressed(guesses: Tensor | None, truth: Tensor | None, uses: Tensor | None = None) -> Tensor | None:
    return None if guesses is None or truth is None else masked_distance(guesses, truth, uses)


def _category(outputs: Outputs, batch: Targets) -> Tensor | None:
    """Cross-entropy of the category, from the identity embedding."""
    if outputs.cell_logits is not None:
        return masked_cross_entropy(outputs.cell_logits.logsumexp(dim=2), batch.category, batch.uses)
    return _classified(outputs.category_logits, batch.category, batch, batch.spared_categories)


def _transformation(outputs: Outputs, batch: Targets) -> Tensor | None:
    """Cross-entropy of a pair's change of view, from both pose embeddings."""
    logits = outputs.transformation_logits
    return None if logits is None else masked_cross_entropy(logits, batch.transformation)


def _pose(outputs: Outputs, batch: Targets) -> Tensor | None:
    """Cross-entropy of one image's pose class, from its pose embedding."""
    if (cells := outputs.cell_logits) is not None:
        # Given the true category, so that the two terms add up to the cross-entropy of the cell.
        row = cells[torch.arange(len(cells), device=cells.device), batch.category]
        logits = torch.where(batch.category[:, None] == UNLABELLED, cells.logsumexp(dim=1), row)
        return masked_cross_entropy(logits, batch.pose, batch.uses)
    return _classified(outputs.pose_logits, batch.pose, batch, batch.spared_poses)


def _object(outputs: Outputs, batch: Targets, temperature: float) -> Tensor | None:
    """Supervised contrastive loss by object, on the object embedding."""
    if outputs.object_code is None or batch.object is None:
        return None
    return object_contrast(outputs.object_code, batch.object, temperature)


def _viewpoint(outputs: Outputs, batch: Targets) -> Tensor | None:
    """Distance between the predicted and the true direction towards the camera."""
    return _regressed(outputs.viewpoint, batch.viewpoint, batch.uses)


def _rotation(outputs: Outputs, batch: Targets) -> Tensor | None:
    """Distance between a pair's predicted and true rotation matrix."""
    return _regressed(outputs.rotation, batch.rotation)


def _tie(outputs: Outputs, batch: Targets) -> Tensor:
    """Distance between the identity embeddings of a pair."""
    return identity_tie(outputs.identity[batch.left], outputs.identity[batch.right])


def _orientation(outputs: Outputs, batch: Targets) -> Tensor | None:
    """Distance between an image's predicted and true rotation matrix."""
    return _regressed(outputs.orientation, batch.orientation, batch.uses)


def _contrast(outputs: Outputs, batch: Targets, temperature: float) -> Tensor | None:
    """Supervised contrastive loss by object, on the whole identity embedding. Off unless it has a weight."""
    if batch.object is None:
        return None
    return object_contrast(functional.normalize(outputs.identity.float()), batch.object, temperature)


def _patch(outputs: Outputs, batch: Targets, temperature: float) -> Tensor | None:
    """Contrastive loss on corresponding patch tokens of two synthetic views. Off unless it has a weight."""
    if outputs.patches is None or batch.points is None:
        return None
    maps, points, left, right = outputs.patches, batch.points, batch.left, batch.right
    return patch_tie(maps[left], maps[right], points[left], points[right], temperature)


def _labelled(truth: Tensor | None, uses: Tensor | None = None) -> int:
    return 0 if truth is None else int(_counts(truth, uses).sum())


class Loss(NamedTuple):
    """One entry of ``LOSSES``. Its weight is the setting ``losses.NAME``, and its docstring is what reports say of it.

    Attributes:
        function: Takes the network's ``Outputs`` and the batch's ``Targets``. Gives a scalar, or None where the
            network lacks what the term reads.
        samples: How many samples of a batch the term is the mean of, to weight each process's share.
        options: The settings that the function takes as keywords.
        optional: Whether it is on only when the settings give it a weight.
    """

    function: Callable[..., Tensor | None]
    samples: Callable[[Targets], int] = lambda batch: len(batch.category)
    options: tuple[str, ...] = ()
    optional: bool = False

    @property
    def description(self) -> str:
        return (self.function.__doc__ or "").strip().partition("\n")[0]


# The terms are summed in this order. Another order would round differently, and so change a seed's weights.
LOSSES = {
    "category": Loss(_category, lambda batch: _labelled(batch.category, batch.uses)),
    "transformation": Loss(_transformation, lambda batch: _labelled(batch.transformation)),
    "pose": Loss(_pose, lambda batch: _labelled(batch.pose, batch.uses)),
    "object": Loss(_object, lambda batch: len(batch.left), options=("temperature",)),
    "viewpoint": Loss(_viewpoint, lambda batch: _labelled(batch.viewpoint, batch.uses)),
    "rotation": Loss(_rotation, lambda batch: _labelled(batch.rotation)),
    "tie": Loss(_tie, lambda batch: len(batch.left)),
    "orientation": Loss(_orientation, lambda batch: _labelled(batch.orientation, batch.uses)),
    "contrast": Loss(_contrast, lambda batch: len(batch.left), ("temperature",), optional=True),
    "patch": Loss(_patch, lambda batch: len(batch.left), ("temperature",), optional=True),
}


def sample_counts(targets: Targets) -> dict[str, int]:
    """How many samples each term is the mean of."""
    return {name: loss.samples(targets) for name, loss in LOSSES.items()}


def loss_terms(
    outputs: Outputs, targets: Targets, tie: bool = True, temperature: float = 0.1, chosen: Collection[str] = ()
) -> dict[str, Tensor]:
    """Each term that applies to a network's outputs, before its weight.

    Args:
        tie: Whether the method ties the identity embeddings of a pair.
        temperature: That of the contrastive term.
        chosen: The optional terms that are on, such as users' own.

    Example:
        >>> terms = loss_terms(network(images, targets.left, targets.right), targets)
        >>> total_loss(terms, settings.loss).backward()
    """
    terms, options = {}, {"temperature": temperature}
    for name, loss in LOSSES.items():
        if (loss.optional and name not in chosen) or (name == "tie" and not tie):
            continue
        term = loss.function(outputs, targets, **{option: options[option] for option in loss.options})
        if term is None:
            continue
        if not isinstance(term, Tensor) or term.ndim:
            found = f"shape {tuple(term.shape)}" if isinstance(term, Tensor) else f"a {type(term).__name__}"
            raise InputError(f"The loss '{name}' must return one number as a tensor, such as a .mean(), not {found}.")
        terms[name] = term
    return terms


def weighted(terms: dict[str, Tensor], settings: LossSettings) -> dict[str, Tensor]:
    """Each term times its weight."""
    return {name: settings.weight(name) * term for name, term in terms.items()}


def total_loss(terms: dict[str, Tensor], settings: LossSettings) -> Tensor:
    """The weighted sum that training minimises."""
    return torch.stack(list(weighted(terms, settings).values())).sum()


def accuracies(outputs: Outputs, targets: Targets) -> dict[str, float]:
    """Each classifier's top-1 accuracy, for those that have a label in this batch."""
    heads = {name: getattr(outputs, f"{name}_logits", None) for name in Targets._fields}
    return {
        name: (logits.argmax(dim=1) == labels)[labels != UNLABELLED].float().mean().item()
        for name, logits in heads.items()
        if logits is not None and ((labels := getattr(targets, name)) != UNLABELLED).any()
    }
