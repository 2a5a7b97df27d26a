"""How much of a source has been read, and what is left of it or has been added since."""

from collections.abc import Iterator
from typing import Any

from eigenstream.errors import Invalid, quote
from eigenstream.io.sources.blocks import Source
from eigenstream.io.sources.matrices import Matrix
from eigenstream.io.sources.opener import Opener, listed
from eigenstream.io.sources.table_files import TableFiles
from eigenstream.storage.locations import Entry

#: JSON values by location. `done` counts rows of an array, or bytes of a file of tables. An array
#: has the `shape` of one step; a file has its `size` and the checksum of its `tail`.
ReadPositions = dict[str, dict[str, Any]]


class Remainder:
    """The batches at a location, less what `positions` covers. It can be iterated again."""

    def __init__(self, opener: Opener, location: str, positions: ReadPositions) -> None:
        self._opener = opener
        self._entries = listed(location)
        self._before = positions
        self._finished = dict(positions)
        self._current: Source | None = None

    def is_possible(self) -> bool:
        try:
            for _ in self:
                pass
        except Invalid:
            return False
        return True

    def __iter__(self) -> Iterator[Source]:
        self._finished = dict(self._before)
        for location in self._before.keys() - {entry.location for entry in self._entries}:
            raise _changed(location, "is gone")
        unread = [entry for entry in self._entries if not self._is_read(entry)]
        for source in self._opener.sources(unread, is_alone=len(self._entries) == 1):
            for batch in self._rest(source):
                self._current = batch
                yield batch
                self._finished |= _positions_of(batch, batch.size)
                self._current = None

    def positions(self, done: int | None = None) -> ReadPositions:
        """Everything before the batch being read, and that one up to `done`."""
        if self._current is None or done is None:
            return self._finished
        return self._finished | _positions_of(self._current, done)

    def _is_read(self, entry: Entry) -> bool:
        mark = self._before.get(entry.location, {})
        if entry.size < mark.get("size", 0):
            raise _changed(entry.location, "has shrunk")
        return entry.size == mark.get("size") == mark.get("done")

    def _rest(self, source: Source) -> Iterator[Source]:
        if isinstance(source, Matrix):
            if mark := self._before.get(source.location):
                if mark.get("shape") != _step_shape(source):
                    raise _changed(
                        source.location, "has changed shape, other than in its first row dimension"
                    )
                if source.size < mark["done"]:
                    raise _changed(source.location, "has shrunk")
                source.first = mark["done"]
            if source.first < source.size:
                yield source
            return
        assert isinstance(source, TableFiles)
        for file in source.files:
            if mark := self._before.get(file.entry.location):
                size = mark.get("size", -1)
                if size < 0 or file.tail(size) != mark["tail"]:
                    raise _changed(file.entry.location, "has been rewritten")
                if size < file.entry.size and not file.can_grow_from(size):
                    raise _changed(file.entry.location, "has grown, but not by whole lines of text")
                yield TableFiles([file], mark["done"])
        if new := [file for file in source.files if file.entry.location not in self._before]:
            yield TableFiles(new)


def _positions_of(source: Source, done: int) -> ReadPositions:
    if isinstance(source, Matrix):
        return {source.location: {"done": done, "shape": _step_shape(source)}}
    assert isinstance(source, TableFiles)
    return {
        file.entry.location: {
            "done": min(done - offset, file.entry.size),
            "size": file.entry.size,
            "tail": file.tail(file.entry.size),
        }
        for file, offset in zip(source.files, source.offsets, strict=True)
        if offset < done
    }


def _step_shape(matrix: Matrix) -> list[list[int]]:
    """Rows keep their numbers only if nothing but the first row axis grows."""
    layout = matrix.layout
    sizes = [axis.size for axis in layout.row_axes[1:]] + [side.stop for side in layout.feature_box]
    return [layout.order, sizes]


def _changed(location: str, how: str) -> Invalid:
    message = f"{quote(location)} {how} since it was imported; use mode replace to read it anew"
    return Invalid("source_changed", message)
