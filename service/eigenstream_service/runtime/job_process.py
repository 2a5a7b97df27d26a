"""The process that runs jobs. A web worker starts it when some wait. It ends when it is idle."""

import os
import signal
import sys

from eigenstream.compute.allocator import keep_freed_memory
from eigenstream.compute.executor import ignore
from eigenstream_service.jobs.runner import Runner
from eigenstream_service.runtime.subprocesses import exit_when_readable, start_as_child


def main() -> None:
    settings, pipe = start_as_child()
    keep_freed_memory()
    runner = Runner(settings, pipe.send)
    # A supervisor may signal every process. Python writes to this at once, whatever it is doing.
    signalled, signalling = os.pipe()
    os.set_blocking(signalling, False)
    signal.set_wakeup_fd(signalling)
    signal.signal(signal.SIGTERM, ignore)
    exit_when_readable(sys.stdin, signalled, first=runner.stop)
    runner.run_until_idle()


if __name__ == "__main__":
    main()
