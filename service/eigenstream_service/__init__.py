"""The HTTP service, its client and the command line."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from eigenstream_service.client import Client, ServiceError

__all__ = ["Client", "ServiceError"]


def __getattr__(name: str) -> Any:
    """The client is imported when it is asked for, so that commands start without httpx."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from eigenstream_service import client

    return getattr(client, name)
