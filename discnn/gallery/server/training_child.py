"""The process that trains for the server, which reads its standard error. It ends at its next line if no one does."""

import sys
from pathlib import Path

from discnn.gallery.api import Gallery
from discnn.gallery.training import CONFIG, FOLDER
from pairs.errors import InputError
from pairs.io import progress


def main(folder: Path) -> None:
    """Train with the settings of the gallery's last training, so that its backgrounds and photographs are kept."""
    progress._SECONDS_BETWEEN_LINES = 1
    recipe = folder / FOLDER / CONFIG
    try:
        Gallery(folder, create=False).train(recipe=recipe if recipe.is_file() else None)
    except (InputError, OSError) as error:
        sys.exit(f"Error: {error}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
