"""The command ``serve``."""

from typing import Annotated

from typer import Option

from eval.commands.gallery import GalleryFolder, open_gallery


def serve(
    gallery: GalleryFolder,
    host: Annotated[str, Option(help="The address to listen on. Only this machine reaches the default.")] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535, help="0 takes any free port.")] = 8000,
    allow_host: Annotated[
        list[str] | None, Option(metavar="NAME", help="Another name that clients use, such as a proxy's. Repeatable.")
    ] = None,
) -> None:
    """Serve identify over HTTP, with a page for the browser."""
    from discnn.gallery.server import serve

    serve(open_gallery(gallery), host, port, allow_host or ())
