"""A gallery over HTTP, with a page for the browser. Only training needs torch."""

from pairs.errors import InputError

try:
    import fastapi  # noqa: F401
    import python_multipart  # noqa: F401  Starlette would miss it only at the first upload
    import uvicorn  # noqa: F401
except ImportError:
    raise InputError("Serving needs three packages. Run: pip install fastapi uvicorn python-multipart") from None

from discnn.gallery.server.app import create_app
from discnn.gallery.server.listening import serve

__all__ = ["create_app", "serve"]
