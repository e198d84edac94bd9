"""The ``demo`` command: render a turntable set, train on it and report."""

from pathlib import Path

from discnn.run import Run
from discnn.training.run_settings import run_settings
from eval.experiment import train
from pairs.io.progress import console
from pairs.render import render


def demo(out: Path, images: int | None = None, steps: int | None = None) -> Run:
    """Fill ``out/images`` and ``out/run``. Called again on the same folder, it goes on where it was."""
    Run(out / "run").check_usable(resume=True)
    settings = run_settings(out / "images", out / "run", None, {} if steps is None else {"steps": steps}, True, None)
    console.print(f"Rendering toy vehicles into {out / 'images'}.")
    manifest = render(out / "images", size=settings.data.size, images=images)
    return train(manifest, out / "run", settings, resume=True)
