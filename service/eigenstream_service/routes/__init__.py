"""Routes: parse the request, call one operation, render the reply."""

from eigenstream_service.routes import applying, health, jobs, models, parts, rows, streams, tags
from eigenstream_service.routes.operations import Operation

OPERATIONS = [
    value
    for module in (rows, models, applying, parts, tags, streams, jobs, health)
    for value in vars(module).values()
    if isinstance(value, Operation)
]
