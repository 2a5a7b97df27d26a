"""`eigenstream serve`."""

import os
from typing import Any

import click
from pydantic import ValidationError
from pydantic.fields import FieldInfo

from eigenstream_service.settings import HANDOVER_VARIABLE, Settings

_METAVARS = {
    "allow_source": "ROOT",
    "allow_target": "ROOT",
    "max_body": "SIZE",
    "key_lifetime": "DURATION",
}


class _Roots(click.types.StringParamType):
    envvar_list_splitter = ","


def _flag(name: str, field: FieldInfo) -> click.Option:
    several = field.default == ()
    return click.Option(
        ["--" + name.replace("_", "-")],
        type=_Roots() if several else str,
        multiple=several,
        default=None if several else str(field.default),
        metavar=_METAVARS.get(name, name.rpartition("_")[2].upper()),
        envvar=f"EIGENSTREAM_{name.upper()}",
        show_default=not several,
        show_envvar=True,
        help=field.description,
    )


@click.command(
    "serve",
    params=[
        _flag(name, field) for name, field in Settings.model_fields.items() if not field.exclude
    ],
)
def command(**flags: Any) -> None:
    """Serve the HTTP API. Any address but loopback needs EIGENSTREAM_TOKEN."""
    import uvicorn

    from eigenstream_service.store.database import Database, UnknownSchema

    try:
        settings = Settings(**flags)
    except ValidationError as error:
        first = error.errors()[0]
        flag = "".join(f"--{str(name).replace('_', '-')}: " for name in first["loc"][:1])
        raise click.UsageError(flag + first["msg"].removeprefix("Value error, ")) from None
    database = Database(settings.data_dir)
    try:
        database.migrate()
    except UnknownSchema as error:
        raise click.ClickException(str(error)) from None
    finally:
        database.close()
    os.environ[HANDOVER_VARIABLE] = settings.model_dump_json()
    uvicorn.run(
        "eigenstream_service.app:create_worker_app",
        factory=True,
        host=settings.host,
        port=settings.port,
        workers=settings.workers,
        lifespan="on",
        ws="none",
        access_log=False,  # queries can hold rows
        proxy_headers=False,
        server_header=False,
        timeout_keep_alive=65,  # longer than clients and proxies keep idle connections
        timeout_graceful_shutdown=20,
        timeout_worker_healthcheck=30,
    )
