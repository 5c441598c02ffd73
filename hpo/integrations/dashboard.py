"""optuna-dashboard, served from a store that it can only read."""

import ipaddress
import json
import logging
import re
import socket
import threading
from collections.abc import Callable, Container, Iterable
from copy import deepcopy as copied
from socketserver import ThreadingMixIn
from typing import Any
from urllib.parse import urlsplit
from wsgiref.simple_server import WSGIRequestHandler, WSGIServer

try:
    import optuna_dashboard
    from optuna.distributions import CategoricalDistribution
    from optuna.storages import InMemoryStorage
    from optuna.study import StudyDirection
    from optuna.study._frozen import FrozenStudy
    from optuna.trial import FrozenTrial, TrialState
except ImportError as error:
    raise ImportError("The dashboard needs: pip install optuna-dashboard") from error

from hpo.store.database import Database, Listed
from hpo.store.log import ReadOnly, StoreError
from hpo.study.functions import load_study
from hpo_strategies.to_optuna import TrialConverter

# Plotly reads these in a label as markup, which an invisible character after the < prevents.
_TAG = re.compile(r"<(?=/?(a|b|br|em|i|s|span|sub|sup|u)\b[^>]*>)", re.IGNORECASE)


class Followed:
    """One study's trials as Optuna's. Only what is new in the store is read and converted."""

    def __init__(self, store: ReadOnly, listed: Listed) -> None:
        self.listed = listed
        study = load_study(store, listed.name)
        self._ledger, self._convert = study._ledger, TrialConverter(study.space)
        self.trials: list[FrozenTrial] = []

    def refresh(self) -> None:
        self._ledger.sync()
        done = {trial.number: trial for trial in self.trials if trial.state.is_finished()}
        # The page asks for trials by position, so the waiting ones must be there too.
        own = sorted(self._ledger.trials.items())
        self.trials = [done.get(number) or _as_text(self._convert(trial)) for number, trial in own]

    @property
    def best(self) -> FrozenTrial:
        """The page insists on one as soon as any trial is complete."""
        if best := self._ledger.best or self._ledger.nearest_infeasible:
            return self.trials[best.number]
        return next(trial for trial in self.trials if trial.state == TrialState.COMPLETE)


class Mirror(InMemoryStorage):
    """Answers what the dashboard asks. A study's id is its place in the store, which is fixed."""

    def __init__(self, store: ReadOnly) -> None:
        super().__init__()
        self._store, self._database = store, Database(store)
        self._listed = self._database.overview()
        self._followed: dict[int, Followed] = {}
        self._reading, self._last_error = threading.RLock(), ""

    def get_all_studies(self) -> list[FrozenStudy]:
        self._try(lambda: setattr(self, "_listed", self._database.overview()))
        return [
            FrozenStudy(_text(each.name), None, {}, {}, place, directions=_directions(each))
            for place, each in enumerate(self._listed)
        ]

    def get_study_id_from_name(self, study_name: str) -> int:
        return {_text(each.name): place for place, each in enumerate(self._listed)}[study_name]

    def get_study_name_from_id(self, study_id: int) -> str:
        return _text(dict(enumerate(self._listed))[study_id].name)

    def get_study_directions(self, study_id: int) -> list[StudyDirection]:
        return _directions(dict(enumerate(self._listed))[study_id])

    def get_study_user_attrs(self, study_id: int) -> dict[str, Any]:
        return {}

    get_study_system_attrs = get_study_user_attrs

    def get_all_trials(
        self, study_id: int, deepcopy: bool = True, states: Container[TrialState] | None = None
    ) -> list[FrozenTrial]:
        self._try(lambda: self._follow(study_id))
        trials = self._followed[study_id].trials if study_id in self._followed else []
        trials = [trial for trial in trials if states is None or trial.state in states]
        return copied(trials) if deepcopy else trials

    def get_best_trial(self, study_id: int) -> FrozenTrial:
        with self._reading:
            return self._followed[study_id].best

    def _follow(self, place: int) -> None:
        listed, followed = self._listed[place], self._followed.get(place)
        # The study has been resumed in another space, or the store deleted and begun again.
        if followed is None or followed.listed != listed:
            followed = Followed(self._store, listed)
        followed.refresh()
        self._followed[place] = followed

    def _try(self, read: Callable[[], None]) -> None:
        """While the store cannot be read, the page keeps what it had."""
        with self._reading:
            try:
                read()
            except (StoreError, OSError, ValueError) as error:
                if str(error) != self._last_error:
                    logging.getLogger("hpo").warning("%s", error)
                self._last_error = str(error)


def _directions(listed: Listed) -> list[StudyDirection]:
    return [StudyDirection[direction.upper()] for direction in listed.directions]


def _text(value: Any) -> Any:
    return _TAG.sub("<\u2060", value) if isinstance(value, str) else value


def _as_text(trial: FrozenTrial) -> FrozenTrial:
    def spelt(found: Any) -> Any:
        if isinstance(found, CategoricalDistribution) and any(map(_has_tag, found.choices)):
            return CategoricalDistribution(list(map(_text, found.choices)))
        return found

    trial.params = {_text(name): _text(value) for name, value in trial.params.items()}
    trial.user_attrs = {_text(name): _text(value) for name, value in trial.user_attrs.items()}
    trial.distributions = {_text(name): spelt(each) for name, each in trial.distributions.items()}
    return trial


def _has_tag(value: Any) -> bool:
    return isinstance(value, str) and bool(_TAG.search(value))


class _Quiet(WSGIRequestHandler):
    def log_message(self, *_: Any) -> None:
        pass


class Server(ThreadingMixIn, WSGIServer):
    """It listens once it is made, and answers from `serve_forever` on."""

    daemon_threads = True

    def __init__(self, store: ReadOnly, host: str, port: int) -> None:
        self._dashboard = optuna_dashboard.wsgi(Mirror(store))
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        try:
            super().__init__((host, port), _Quiet)
        except OSError as error:
            raise OSError(
                f"The dashboard cannot listen on {host}, port {port}: {error.strerror}. Name "
                "another --port or --host."
            ) from None
        self.is_local = _is_loopback(str(self.server_address[0]))
        self._host = host
        self.url = f"http://{f'[{host}]' if ':' in host else host}:{self.server_port}/"
        self.set_app(self._answer)

    def _answer(self, request: dict[str, Any], respond: Any) -> Iterable[bytes]:
        asked = urlsplit(f"//{request.get('HTTP_HOST', 'localhost')}").hostname or ""
        if self.is_local and not (_is_loopback(asked) or asked == self._host.lower()):
            # Or any website could read the studies, by pointing its own name at this machine.
            return _refuse(
                respond, "403 Forbidden", "Open it as localhost, or start it with --host."
            )
        if request["REQUEST_METHOD"] not in ("GET", "HEAD"):
            return _refuse(respond, "405 Method Not Allowed", "This dashboard only reads.")
        return self._dashboard(request, respond)


def _refuse(respond: Any, status: str, reason: str) -> list[bytes]:
    respond(status, [("Content-Type", "application/json")])
    return [json.dumps({"reason": reason}).encode()]


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
