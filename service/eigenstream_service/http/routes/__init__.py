"""Routes: each parses a request, calls one function, and renders the reply."""

from importlib import import_module

from eigenstream_service.http.routing import DECLARED

# The API's description lists them in this order.
_MODULES = ("rows", "models", "applying", "figures", "parts", "tags", "streams", "jobs", "health")
ROUTES = [
    route
    for module in [import_module(f"{__name__}.{name}") for name in _MODULES]
    for route in DECLARED
    if route.handler.__module__ == module.__name__
]
