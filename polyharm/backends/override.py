"""Changing a process-wide setting for as long as any thread needs it, and no longer."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

_RETRY_SECONDS = 0.05


class Override:
    """A setting that has our value while any thread is inside `held`. A subclass reads, applies and restores it.

    It is put back after Ctrl-C at any point, and in a child that was forked while another thread held it.

    Attributes:
        original: What `read` gave, or None while the setting is not ours.
        postponed: Whether nobody holds the setting, but it could not be put back yet.
    """

    def __init__(self) -> None:
        self.original: Any = None
        self.postponed = False
        self._holders: dict[object, int] = {}  # a token for each `held` block, and its thread
        self._lock = threading.RLock()
        self._retry: threading.Timer | None = None
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(
                before=self._lock.acquire, after_in_parent=self._lock.release, after_in_child=self._forget_other_threads
            )

    def read(self) -> Any:
        """The setting's value, which is not None."""
        raise NotImplementedError

    def apply(self, original: Any) -> None:
        """Give the setting our value."""
        raise NotImplementedError

    def restore(self, original: Any) -> bool:
        """Put the setting back, or return False to be asked again soon. Doing so twice must do no harm."""
        raise NotImplementedError

    @contextmanager
    def held(self) -> Iterator[None]:
        """The context in which the setting has our value. It may nest."""
        token = object()
        try:
            try:
                self._acquire(token)
                yield
            finally:
                self._release(token)
        except BaseException:
            self._release(token)  # Ctrl-C may have cut the first one short
            raise

    def _acquire(self, token: object) -> None:
        with self._lock:
            self._holders[token] = threading.get_ident()
            if self.original is None:
                self.original = self.read()
                self.apply(self.original)

    def _release(self, token: object) -> None:
        with self._lock:
            self._holders.pop(token, None)
            self._restore_if_unheld()

    def _restore_if_unheld(self) -> None:
        if self._holders or self.original is None:
            return
        self.postponed = not self.restore(self.original)
        if not self.postponed:
            self.original = None
        elif self._retry is None:
            self._retry = threading.Timer(_RETRY_SECONDS, self._try_again)
            self._retry.daemon = True
            self._retry.start()

    def _try_again(self) -> None:
        with self._lock:
            self._retry = None
            self._restore_if_unheld()

    def _forget_other_threads(self) -> None:
        """A forked child has only the thread that forked, which holds the lock."""
        this_thread = threading.get_ident()
        self._holders = {token: thread for token, thread in self._holders.items() if thread == this_thread}
        self._lock.release()
        self._try_again()
