"""Routes: parse the request, call one route, render the reply."""

from eigenstream_service.http.routes import (
    applying,
    figures,
    health,
    jobs,
    models,
    parts,
    rows,
    streams,
    tags,
)
from eigenstream_service.http.routing import Route

ROUTES = [
    value
    for module in (rows, models, applying, figures, parts, tags, streams, jobs, health)
    for value in vars(module).values()
    if isinstance(value, Route)
]
