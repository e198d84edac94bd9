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
    edit: Annotated[bool, Option("--edit", help="Let the page correct the catalogue, and start training.")] = False,
    token: Annotated[
        str | None,
        Option(envvar="DISCNN_TOKEN", help="What editors must give. Default: a new one, if open to a network."),
    ] = None,
) -> None:
    """Serve identify and detect over HTTP, with a page for the browser."""
    from discnn.gallery.server import serve

    serve(open_gallery(gallery), host, port, allow_host or (), edit=edit, token=token)
