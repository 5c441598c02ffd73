"""What a study's results depend on, and whether that has changed since they were stored.

A change of stated text, of code or of a table is certain to matter. A change of another value is
a doubt, which stored trials settle by being measured again. A value that changes while trials run,
such as a log or a checkpoint, is the objective's own work and no change.

The header keeps the text of each part under "identity", and under "written" the latest text of
those that the trials change. That is None until a run has been watched, and absent in format 1.
Under "settings" it names the parts that did not look incidental.
"""

import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any

from hpo.store.log import Header
from hpo.study.fingerprint import Kind, Part, fingerprint, source_of
from hpo.study.ledger import Ledger
from hpo.study.remeasuring import Measure, cheap_seconds, drift, results_stand
from hpo.study.user_code import is_users_function
from hpo_spaces import Choice, Space
from hpo_spaces.plain import digest, label_of

# As the text of a part, this lets it change.
IGNORED = "ignored"


@dataclass(frozen=True)
class Code:
    """In an identity, stands for all of the user's code that `target` reaches."""

    target: Any


class Identity:
    """Today's side of the comparison. `stated` has a text or a `Code` for each name.

    Numbers in the code that equal one of `limits` are taken for the budget, which may change.
    """

    def __init__(
        self, stated: Mapping[str, Any], store: str | None = None, limits: Collection[Any] = ()
    ) -> None:
        self._stated, self._store, self._limits = stated, store, limits
        self._ignored = {name for name, text in stated.items() if text == IGNORED}
        self.has_code = any(isinstance(value, Code) for value in stated.values())
        self._parts = self._describe()

    def changes(
        self,
        header: Header,
        ledger: Ledger,
        measure: Measure | None = None,
        time_budget: float | None = None,
        is_continued: bool = False,
    ) -> dict[str, str]:
        """The parts that make the stored results unlike today's, each with how it differs.

        Without any sign of a change, a trial is measured again only if the objective writes
        nothing, and if the study has come from the store rather than `is_continued`.
        """
        stored, written = self._stored(header), header.get("written", {})
        texts = {
            name: part.text
            for name, part in self._parts.items()
            if part.former_text is None or part.former_text != stored.get(name)
        }
        changes = {k: f"was {stored[k]}, now {texts[k]}" for k in changed_parts(stored, texts)}
        kinds = {name: _kind_of_change(name, self._parts[name], header) for name in changes}
        certain = {k: how for k, how in changes.items() if kinds[k] in (Kind.CODE, Kind.TABLE)}
        doubtful = {name: how for name, how in changes.items() if kinds[name] == Kind.SETTING}
        incidental = Kind.INCIDENTAL in kinds.values()
        for one, other in (("objective", "estimator"), ("estimator", "objective")):
            if one in self._parts.keys() - stored and other in stored.keys() - self._parts:
                certain[one] = f"was not used, now {self._parts[one].text}"
        if certain or measure is None:
            return certain or doubtful
        seconds = cheap_seconds(time_budget)
        if doubtful:
            # What writes a log or a checkpoint is called as little as will do.
            most = 5 if written else 100
            return {} if results_stand(ledger, measure, seconds, most) else doubtful
        is_measured = "objective" in stored and "objective's inputs" not in self._ignored
        if is_measured and (incidental or (written == {} and not is_continued)):
            return drift(ledger, measure, seconds)
        return {}

    def recorded(self, header: Header, has_result: bool) -> Header:
        """The header with today's parts. What the trials write keeps its first text."""
        written = header.get("written") or {}
        stored = {k: text for k, text in self._stored(header).items() if k not in self._ignored}
        parts = {name: part for name, part in self._parts.items() if name not in written}
        if has_result and header.get("written") is not None:
            # A file that the results were obtained without is the script's output.
            known = set(map(_subject, stored))
            new = [name for name in parts.keys() - stored if _subject(name) in known]
            parts = {k: part for k, part in parts.items() if not (part.is_file and k in new)}
        if not (parts or self._ignored):
            return header
        settings = set(header.get("settings", ())) - parts.keys()
        settings |= {name for name, part in parts.items() if part.kind == Kind.SETTING}
        texts = {name: part.text for name, part in parts.items()}
        return header | {"identity": stored | texts, "settings": sorted(settings)}

    def watch(self, after_first_trial: bool) -> Callable[[Header], Header]:
        """The change of the header that notes what the trials have written so far."""
        now = self._describe()
        written: dict[str, str | None] = {}
        for name, part in (self._parts | now).items():
            before = self._parts.get(name)
            # Over a whole search, someone else may well have replaced a data file.
            is_input = before and part.is_file and part.kind == Kind.SETTING
            text = now[name].text if name in now else None
            if part.kind != Kind.CODE and (after_first_trial or not is_input):
                written |= {} if before and before.text == text else {name: text}
        return lambda header: header | {"written": (header.get("written") or {}) | written}

    def _describe(self) -> dict[str, Part]:
        parts: dict[str, Part] = {}
        for name, value in self._stated.items():
            if isinstance(value, Code):
                is_own = name == "objective"
                parts |= fingerprint(value.target, name, self._store, self._limits, is_own)
        for name, value in self._stated.items():
            if not isinstance(value, Code):
                parts[name] = value if isinstance(value, Part) else Part(value)
        return {name: part for name, part in parts.items() if name not in self._ignored}

    def _stored(self, header: Header) -> dict[str, Any]:
        """Format 1 marked doubts with a ?, and folded a function's values into its text."""
        if "written" in header:
            return header["identity"]
        stored = {name.removesuffix("?"): text for name, text in header["identity"].items()}
        for name in stored.keys() & {"metric", "objective"}:
            stored[name] = re.sub(r" with values \w+", "", stored[name])
        for name, value in self._stated.items():
            if name.endswith(" code") and _has_function_with_values(value):
                stored.pop(name.removesuffix(" code"), None)
        return stored


def changed_parts(stored: Mapping[str, Any], given: Mapping[str, Any]) -> list[str]:
    """A part that only one side states is no change: ask and tell states none."""
    return [name for name, text in given.items() if stored.get(name, text) != text]


def describe_objective(objective: Any, in_full: bool) -> dict[str, Any]:
    if not callable(objective):
        raise TypeError(f"The objective must be a function of a dict; got {objective!r:.80}.")
    return {"objective": Code(objective) if in_full else source_of(objective)}


def describe_choices(space: Space) -> dict[str, Code]:
    """A choice may be the user's own function or transformer, or name a file."""
    return {
        f"choice {digest(label_of(option))[:6]} of {name}": Code(option)
        for name, dimension in zip(space.columns, space.dimensions, strict=True)
        if isinstance(dimension, Choice)
        for option in dimension.options
        if not isinstance(option, int | float | None)
    }


def refusal(name: str, changes: Mapping[str, str]) -> ValueError:
    shown = dict(list(changes.items())[:5])
    details = "; ".join(f"{part}: {change}" for part, change in shown.items())
    subjects = dict.fromkeys(map(_subject, changes))
    reached = [part for part in shown if part.startswith("objective's")]
    hint = "".join(
        f" If that cannot affect the results, pass identity={{{part!r}: {IGNORED!r}}}."
        for part in reached[:1]
    )
    return ValueError(
        f"The study {name!r} was run with other {' and '.join(subjects)} ({details}), so its "
        "results do not compare with new ones. Pass another name= to start afresh, and with it "
        f"warm_start=hpo.load_study(store, {name!r}) to try the old leaders first. "
        f"allow_changes=True does both under this name, and keeps the old trials aside.{hint}"
    )


def check_directions(name: str, stored: list[str], given: list[str]) -> None:
    """No `allow_changes` lifts this, since the old leaders would be the worst to start from."""
    if stored != given:
        had = f"direction {stored[0]!r}" if len(stored) == 1 else f"directions {stored}"
        raise ValueError(
            f"The study {name!r} in this store has {had}. Use that, or pass another name=."
        )


def _has_function_with_values(code: Any) -> bool:
    params: Any = getattr(getattr(code, "target", None), "get_params", dict)()
    return any(is_users_function(v) and len(fingerprint(v, "")) > 1 for v in params.values())


def _subject(part: str) -> str:
    return part.partition("'s ")[0].removesuffix(" code")


def _kind_of_change(name: str, part: Part, header: Header) -> Kind | None:
    """None if the trials themselves account for the difference, or may yet prove to."""
    written = header.get("written", {})
    if written is None and part.is_file:
        return None
    if name not in (written or ()):
        # A setting may come to equal the budget, or today's date, by chance.
        was_setting = part.kind == Kind.INCIDENTAL and name in header.get("settings", ())
        return Kind.SETTING if was_setting else part.kind
    if part.is_file or written[name] == part.text:
        return None
    return Kind.SETTING if part.kind == Kind.TABLE else Kind.INCIDENTAL
