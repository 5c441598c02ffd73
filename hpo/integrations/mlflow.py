"""A callback that logs a study to MLflow, from a thread of its own."""

import logging
import os
import threading
import time
import uuid
from collections import deque
from collections.abc import Mapping
from multiprocessing.util import Finalize
from typing import Any
from urllib.parse import urlsplit

from hpo.integrations.mlflow_runs import Destination, Runs
from hpo.store.passwords import MASK, Handle, unwrap, without_password
from hpo.study.study import Study
from hpo_strategies import Trial

POLL_SECONDS, RETRY_SECONDS = 0.1, 10.0
# A study in which this process has run no trial for so long has ended.
IDLE_SECONDS = 2.0
# A program that ends waits for the server until it has taken nothing for so long.
EXIT_SECONDS, QUIET_SECONDS = 30.0, 5.0
_lock = threading.Lock()
# Kept apart from the callbacks, which are cloned and pickled with their estimators.
_senders: list["_Sender"] = []
#: The callbacks and runs of which something has not arrived.
_incomplete: set[tuple[str, object]] = set()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_senders.clear)


class MLflow:
    """A callback that logs a study as an MLflow run, with a nested run for each trial.

    It sends in the background, so a slow or failing server neither holds up nor ends the search.
    What is left to send as the program ends is sent then. A resumed study goes on in its own run,
    and gets any earlier trials that are missing there. Your active run becomes the parent of the
    study's, and is otherwise left alone.

    Args:
        experiment: Its name. It is made if need be. By default, the one that MLflow would use.
        tracking_uri: The server or database. By default, the one that MLflow would use.
        run_name: Of the study's run. By default, the study's name.
        tags: For the study's run.

    Raises:
        ImportError: MLflow is not installed.

    Example:
        >>> import hpo
        >>> tracker = hpo.MLflow("tuning", tracking_uri="sqlite:///mlflow.db")
        >>> study = hpo.minimize(lambda p: p["n"], {"n": [1, 2]}, callbacks=[tracker], verbose=0)
        >>> tracker.wait()
        True
    """

    def __init__(
        self,
        experiment: str | None = None,
        *,
        tracking_uri: str | None = None,
        run_name: str | None = None,
        tags: Mapping[str, Any] | None = None,
    ) -> None:
        try:
            import mlflow  # noqa: F401
        except ImportError as error:
            raise ImportError("hpo.MLflow needs: pip install mlflow") from error
        texts = {"experiment": experiment, "tracking_uri": tracking_uri, "run_name": run_name}
        for name, value in texts.items():
            if not isinstance(value, str | None):
                raise TypeError(f"{name} must be text or None; got {value!r:.60}.")
        self.experiment, self.run_name, self.tags = experiment, run_name, dict(tags or {})
        self.tracking_uri = tracking_uri and Handle(tracking_uri, without_password(tracking_uri))
        # Its copies, in clones of an estimator, count as this callback.
        self._id = uuid.uuid4().hex

    def __repr__(self) -> str:
        return f"MLflow({self.experiment!r}, tracking_uri={self.tracking_uri!r})"

    def __call__(self, study: Study, trial: Trial) -> None:
        try:
            destination = Destination.now(unwrap(self.tracking_uri), self.experiment)
            with _lock:
                for sender in _senders:
                    if sender.study is study and sender.runs.destination == destination:
                        return sender.add(trial)
            # A study is known by this, since names repeat from store to store.
            key = study.keep("mlflow", uuid.uuid4().hex.encode()).decode()
            runs = Runs(destination, key, self.run_name or study.name, self.tags)
            _Sender(study, runs, self._id).start()
        except Exception as error:
            _warn(f"MLflow did not get trial {trial.number}: {error}", unwrap(self.tracking_uri))

    def wait(self, timeout: float = 60.0) -> bool:
        """Wait until the searches that have ended are in MLflow.

        Args:
            timeout: The most seconds to wait. Sending goes on after that.

        Returns:
            Whether all of their trials have arrived.
        """
        deadline = time.monotonic() + timeout
        senders = [sender for sender in _senders.copy() if sender.callback == self._id]
        for sender in senders:
            sender.is_awaited = True
        for sender in senders:
            sender.join(max(deadline - time.monotonic(), 0))
        return not any(callback == self._id for callback, _ in _incomplete.copy())


class _Sender(threading.Thread):
    """Lives for as long as a search runs. It never reads the store, which may be closed by then."""

    def __init__(self, study: Study, runs: Runs, callback: str) -> None:
        super().__init__(name="hpo to MLflow", daemon=True)
        self.study, self.runs, self.callback = study, runs, callback
        self.pending = deque(trial for trial in study.trials if trial.state.finished)
        self.is_awaited = False
        self._last_active = self.last_sent = time.monotonic()
        self._retry_at = 0.0
        # Unlike atexit, this also runs in the workers of joblib and multiprocessing.
        self._at_exit = Finalize(None, _finish_before_exit, exitpriority=0)
        with _lock:
            self._earlier = [s for s in _senders if s.runs.place == runs.place]
            _senders.append(self)
            _incomplete.add((callback, runs.place))

    def add(self, trial: Trial) -> None:
        self.pending.append(trial)
        self._last_active = time.monotonic()

    def run(self) -> None:
        # If the study was resumed at once, its run gets the two searches in their order.
        while self._earlier:
            self._earlier.pop().join()
        _incomplete.add((self.callback, self.runs.place))
        while True:
            has_ended = self._has_ended()
            is_due = has_ended or time.monotonic() >= self._retry_at
            # At the end, one failure gets a second try.
            is_sent = is_due and (self._send(has_ended) or (has_ended and self._send(True)))
            with _lock:
                # The next search of this study may have begun meanwhile.
                if has_ended and not (is_sent and self.pending) and not self.is_searching():
                    if is_sent:
                        _incomplete.discard((self.callback, self.runs.place))
                    elif self.pending:
                        self.warn_of_loss()
                    _senders[:] = [sender for sender in _senders if sender is not self]
                    return self._at_exit.cancel()
            time.sleep(POLL_SECONDS)

    def is_searching(self) -> bool:
        # Without the ledger's lock, which is held for as long as its store is away.
        try:
            return bool(self.study._ledger.ours)
        except RuntimeError:
            return True

    def _has_ended(self) -> bool:
        if self.is_searching():
            self._last_active = time.monotonic()
            return False
        return self.is_awaited or time.monotonic() - self._last_active > IDLE_SECONDS

    def _send(self, has_ended: bool) -> bool:
        try:
            self.runs.open(self.study)
            for _ in range(count := len(self.pending)):
                self.runs.log(self.pending[0])
                self.pending.popleft()
                self.last_sent = time.monotonic()
            if has_ended:
                self.runs.close(self.study)
            elif count:
                self.runs.summarise(self.study)
        except Exception as error:
            if not self._retry_at:
                _warn(f"Logging to MLflow failed: {error}", self.runs.destination.uri)
            # One trial that the server refuses must not keep the others back.
            self.pending.rotate(-1)
            self._retry_at = time.monotonic() + RETRY_SECONDS
            return False
        return True

    def warn_of_loss(self) -> None:
        _warn(
            f"MLflow lacks up to {len(self.pending)} trials of the study {self.study.name!r}. "
            "They are sent when the study next runs a trial with this callback."
        )


def _finish_before_exit() -> None:
    start, has_told = time.monotonic(), False
    # A trial that was asked for and never told would keep its sender alive.
    while senders := [s for s in _senders.copy() if s.pending or not s.is_searching()]:
        for sender in senders:
            sender.is_awaited = True
        if time.monotonic() - max(start, *(s.last_sent for s in senders)) > EXIT_SECONDS:
            _senders.clear()
            for sender in senders:
                sender.warn_of_loss()
        elif time.monotonic() - start > QUIET_SECONDS and not has_told:
            _warn("Waiting for MLflow to take the last trials. Ctrl-C gives up.")
            has_told = True
        time.sleep(POLL_SECONDS)


def _warn(text: str, uri: str | None = None) -> None:
    """Logged, since a filter that makes errors of warnings would end the search."""
    if uri and without_password(uri) != uri:
        try:
            text = text.replace(uri, without_password(uri))
            text = text.replace(f":{urlsplit(uri).password}@", f":{MASK}@")
        except ValueError:
            text = "Logging to MLflow failed, as its address is not a valid URL."
    logging.getLogger("hpo").warning("%s", " ".join(text.split())[:500])
