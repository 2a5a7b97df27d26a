"""The HTTP service, its client and the command line."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from eigenstream import __version__

if TYPE_CHECKING:
    from eigenstream_service import schemas
    from eigenstream_service.client import Client
    from eigenstream_service.client.connection import ServiceError
    from eigenstream_service.http.app import App, create_app
    from eigenstream_service.settings import Settings

__all__ = ["App", "Client", "ServiceError", "Settings", "__version__", "create_app", "schemas"]
_MODULES = {"Client": "client", "ServiceError": "client.connection", "Settings": "settings"}
_MODULES |= {"App": "http.app", "create_app": "http.app", "schemas": "schemas"}


def __getattr__(name: str) -> Any:
    """Each is imported when it is asked for, so that a client or a command loads no server."""
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    module = import_module(f"{__name__}.{_MODULES[name]}")
    return module if name == "schemas" else getattr(module, name)


def __dir__() -> list[str]:
    return __all__
