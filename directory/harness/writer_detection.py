"""Heuristics that detect whether a plugin may still be writing its result file.

A plugin that calls `task.run.complete` needs none of these heuristics. They are for plugins that only write
`task.result_file`. Such a plugin may write part of its result, close the file, and append the rest after any delay, so
the file alone cannot show that the result is complete.
"""

import inspect
import os
import signal
import sys
import threading
import traceback
from pathlib import Path

if sys.platform == "linux":
    import fcntl


def is_argument_in_other_thread(*objects: object) -> bool:
    """Return True if another thread is inside a function that has one of `objects` as an argument or in its closure.

    Checking whether the thread is alive would not work, because a pool's thread outlives its task. Local variables are
    ignored, because a worker loop keeps a reference to its last task.
    """
    object_ids = {id(value) for value in objects}
    for thread_id, top_frame in sys._current_frames().items():
        if thread_id == threading.get_ident():
            continue
        for frame, _ in traceback.walk_stack(top_frame):
            names = (*inspect.getargs(frame.f_code).args, *frame.f_code.co_freevars)
            if any(id(frame.f_locals.get(name)) in object_ids for name in names):
                return True
    return False


def is_open_for_writing(path: Path) -> bool:
    """Return True if any process has `path` open for writing, in which case Linux denies a read lease.

    Other platforms have no such check, so the result there is False.
    """
    if sys.platform != "linux":
        return False
    descriptor = os.open(path, os.O_RDONLY)
    try:
        # If a writer opens the file during the lease, the kernel sends SIGIO, which would kill this process. Request
        # SIGURG instead, which is ignored by default.
        fcntl.fcntl(descriptor, fcntl.F_SETSIG, signal.SIGURG)
        fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_RDLCK)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    finally:
        os.close(descriptor)
    return False
