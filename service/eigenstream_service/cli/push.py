"""`eigenstream push`."""

import math
import signal
import sys
import tempfile
import threading
from contextlib import closing
from typing import Any

import click

from eigenstream.compute.executor import Progress
from eigenstream.errors import Invalid
from eigenstream.io.sources.live_text import Feed
from eigenstream_service.cli.flags import flags_for, given_options
from eigenstream_service.cli.progress import progress_bar
from eigenstream_service.client import DEFAULT_URL, token_from_environment
from eigenstream_service.client.batches import BATCH_BYTES
from eigenstream_service.client.connection import Connection, ServiceError
from eigenstream_service.client.push import Push, Tally
from eigenstream_service.options import PlacedSourceOptions

_SECONDS = click.FloatRange(0, 86_400)
_REPLY_SECONDS = 120


@click.command("push", params=flags_for(PlacedSourceOptions))
@click.argument("sources", metavar="SOURCE...", nargs=-1, required=True)
@click.option("--stream", required=True, metavar="NAME", help="The stream to add rows to.")
@click.option(
    "--url",
    default=DEFAULT_URL,
    envvar="EIGENSTREAM_URL",
    show_default=True,
    show_envvar=True,
    metavar="URL",
    help="The service.",
)
@click.option("--again", is_flag=True, help="Add rows even if an earlier run sent them.")
@click.option(
    "--flush-every",
    type=_SECONDS,
    default=1,
    show_default=True,
    metavar="SECONDS",
    help="The longest that a line of standard input waits.",
)
@click.option(
    "--retry-for",
    type=_SECONDS,
    default=60,
    show_default=True,
    metavar="SECONDS",
    help="How long to keep trying a service that is down or busy.",
)
def push_command(
    sources: tuple[str, ...],
    stream: str,
    url: str,
    again: bool,
    flush_every: float,
    retry_for: float,
    **flags: Any,
) -> None:
    """Send files of any size, or - for standard input, to a running service.

    After a failure, run it again: rows that arrived are not counted twice. The token comes from
    EIGENSTREAM_TOKEN or EIGENSTREAM_INGEST_TOKEN.
    """
    given = vars(given_options(PlacedSourceOptions, flags))
    if given.get("missing") == "mean":
        raise Invalid("invalid_option", "missing=mean needs the whole source; use an import")
    connection = Connection(url, token_from_environment(), retry_for, _REPLY_SECONDS, _warn)
    with closing(connection):
        push = Push(connection, stream, given, again)
        try:
            with progress_bar("Sending") as progress:
                for source in sources:
                    if source == "-":
                        _send_standard_input(push, flush_every, progress)
                    else:
                        push.send_source(source, progress)
        except BaseException:
            if push.tally != Tally():
                click.echo(f"Before this: {_summary(push.tally, stream)}", err=True)
            raise
    click.echo(_summary(push.tally, stream))


def _send_standard_input(push: Push, flush_every: float, progress: Progress) -> None:
    stopped = threading.Event()
    feed = Feed(sys.stdin.fileno(), stopped.is_set)
    if not feed.is_lines(push.context):  # other formats are read from their end, or as a whole
        with tempfile.NamedTemporaryFile(prefix="standard-input-") as copy:
            while feed.held or not feed.has_ended:
                copy.write(feed.held)
                feed.held.clear()
                if not feed.has_ended:
                    feed.read(math.inf)
            copy.flush()
            push.send_source(copy.name, progress, is_repeatable=False)
        return

    def stop(number: int, _: Any) -> None:
        """A first signal sends the lines that are held. A second ends the program."""
        stopped.set()
        signal.signal(number, signal.SIG_DFL)

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, stop)
    push.send_lines(feed.tables(push.context, BATCH_BYTES, flush_every))


def _warn(failure: ServiceError) -> None:
    click.echo(f"Trying again: {failure}", err=True)


def _summary(tally: Tally, stream: str) -> str:
    sentences = [f"Added {tally.accepted:,} rows to {stream}."]
    if tally.dropped:
        sentences.append(f"{tally.dropped:,} were dropped.")
    if tally.already_there:
        sentences.append(
            f"{tally.already_there:,} were already there; --again sends them regardless."
        )
    return " ".join(sentences)
