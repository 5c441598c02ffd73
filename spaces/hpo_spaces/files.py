"""ConfigSpace's JSON and YAML files, read within limits."""

import json
import os
import warnings
from pathlib import Path
from typing import Any

from hpo_spaces.limits import MAX_FILE_BYTES, MAX_FILE_NODES, check_dimensions


def read_configspace(path: str | os.PathLike[str]) -> Any:
    from ConfigSpace import ConfigurationSpace

    path = Path(path)
    if path.suffix.lower() not in (".json", ".yaml", ".yml"):
        raise ValueError(f"A space file ends in .json, .yaml or .yml, but got {str(path)!r}.")
    with path.open("rb") as file:
        content = file.read(MAX_FILE_BYTES + 1)
    if len(content) > MAX_FILE_BYTES:
        raise ValueError(f"{path} is over {MAX_FILE_BYTES:,} bytes, too large for a space file.")
    try:
        data = json.loads(content) if path.suffix.lower() == ".json" else _read_yaml(content)
        if not isinstance(data, dict) or "hyperparameters" not in data:
            raise ValueError("it has no 'hyperparameters' list")
        check_dimensions(len(data["hyperparameters"]))
        for entry in data["hyperparameters"]:
            if "step" in entry:
                entry["meta"] = (entry.get("meta") or {}) | {"step": entry.pop("step")}
        with warnings.catch_warnings():
            # Files from older versions load correctly, with a warning for each renamed field.
            warnings.simplefilter("ignore")
            return ConfigurationSpace.from_serialized_dict(data)
    except Exception as error:
        # The parsers and ConfigSpace answer a malformed file with errors of many kinds.
        raise ValueError(
            f"{path} is not a usable ConfigSpace file ({type(error).__name__}: {error!s:.300}). "
            "Write one with ConfigurationSpace.to_json or to_yaml."
        ) from error


def _read_yaml(content: bytes) -> Any:
    import yaml

    _check_expansion(yaml.parse(content, getattr(yaml, "CSafeLoader", yaml.SafeLoader)))
    # The copy gives each alias its own data, since ConfigSpace consumes what it reads.
    return _unshared(yaml.safe_load(content))


def _check_expansion(events: Any) -> None:
    """Count the nodes as if aliases were written out: nested ones grow exponentially."""
    total = 0
    sizes: dict[str, int] = {}
    opened: list[tuple[str, int]] = []
    for event in events:
        kind = type(event).__name__
        if kind in ("SequenceStartEvent", "MappingStartEvent"):
            opened.append((event.anchor, total))
            # An alias inside its own anchor expands for ever.
            sizes[event.anchor] = MAX_FILE_NODES
        elif kind in ("SequenceEndEvent", "MappingEndEvent"):
            anchor, before = opened.pop()
            sizes[anchor] = total - before
            continue
        total += sizes.get(event.anchor, 1) if kind == "AliasEvent" else 1
        if total > MAX_FILE_NODES:
            raise ValueError(f"with its aliases written out it has over {MAX_FILE_NODES:,} values")
        if len(opened) > 100:
            raise ValueError("it nests more than 100 levels deep")


def _unshared(data: Any) -> Any:
    if isinstance(data, dict):
        return {key: _unshared(value) for key, value in data.items()}
    return [_unshared(item) for item in data] if isinstance(data, list) else data
