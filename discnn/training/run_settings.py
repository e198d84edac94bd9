"""The settings of a new, a resumed or a fine-tuned run."""

from collections.abc import Mapping
from pathlib import Path

from discnn.config.settings import Settings
from discnn.recipes import DEFAULT, resolve
from discnn.run import Run


def run_settings(
    source: Path, out: Path, recipe: str | None, given: Mapping[str, object], resume: bool, parent: Path | None
) -> Settings:
    """The ``given`` values laid over a recipe, over the run that is resumed, or over the ``parent`` to fine-tune.

    A resumed run's stored settings replace the recipe, so that its flags need not be typed again.
    """
    if resume and recipe is None and Run(out).config.exists():
        return Run.open(out).read_settings(**given, **({"start": str(parent.absolute())} if parent else {}))
    if parent is None:
        settings = resolve(recipe or DEFAULT, **given)
        # Frozen, the pooled stages would stay untrained. Another backbone may bring pretrained features to search by.
        suit = settings.network.backbone == "small" and not settings.network.freeze
        if settings.recipe == DEFAULT and not suit and "pooled_stages" not in given:
            return settings.changed(pooled_stages=None)
        return settings
    from discnn.training.finetune import finetune_settings

    return finetune_settings(parent, source, recipe, given)
