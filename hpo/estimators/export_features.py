"""For an export, how each of a booster's features follows from one of the user's columns."""

from collections import Counter
from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from hpo.boosting.encoding import EncodedBooster
from hpo.boosting.libraries import require_adapter
from hpo.data import numbers
from hpo.data.cells import to_cell, to_text
from hpo.data.columns import Column, Context, Matcher
from hpo.tables import Schema

Feature = dict[str, Any]
#: None for a matrix that the booster takes as it is.
Features = list[Feature] | None
LARGEST = float(np.finfo(np.float32).max)


def refusal(reason: str) -> ValueError:
    return ValueError(f"The model cannot be exported: {reason} hpo.save_model saves any model.")


def of_plain(
    booster: Any, library: str, names: Sequence[Any], dtypes: Mapping[Any, pd.CategoricalDtype]
) -> Features:
    """For a booster that was fitted on the user's own table, which had these column names."""
    if not names:
        return None
    features: list[Feature] = [{"column": name, "kind": "number"} for name in _checked(names)]
    if library == "catboost":
        texts = booster.get_text_feature_indices() + booster.get_embedding_feature_indices()
        for place in booster.get_cat_feature_indices() + texts:
            features[place]["kind"] = "as given"
        return features
    if library == "xgboost":
        found = _xgboost_categories(booster, names, dtypes)
    else:
        found = _lightgbm_categories(booster)
    for place, categories in found.items():
        features[place] |= {"kind": "category", "categories": list(map(_text, categories))}
    return features


def _xgboost_categories(
    booster: Any, names: Sequence[Any], dtypes: Mapping[Any, pd.CategoricalDtype]
) -> dict[int, Any]:
    native = booster.get_booster()
    if dtypes or native.get_categories().empty():
        return {i: dtypes[name].categories for i, name in enumerate(names) if name in dtypes}
    # Those of a polars frame are known only to the booster.
    pairs = enumerate(native.get_categories(export_to_arrow=True).to_arrow())
    return {place: levels.to_pylist() for place, (_, levels) in pairs if levels is not None}


def _lightgbm_categories(booster: Any) -> dict[int, Any]:
    native = booster.booster_
    places, lists = native.params.get("categorical_column", ()), native.pandas_categorical or ()
    if lists and len(places) != len(lists):
        raise refusal(
            "LightGBM does not record which columns had its categories, where some are ordered or "
            "categorical_feature is given. Export hpo.EncodedBooster(search.best_estimator_) "
            "after fitting it, or pass those columns as text."
        )
    return dict(zip(places, lists, strict=False))


def of_encoded(model: EncodedBooster, library: str, schema: Schema | None) -> Features:
    encoding = model.encoding_
    if encoding._sparse_width is not None:
        return None
    adapter = require_adapter(model.estimator)
    is_double = library == "lightgbm" and not adapter.reads_single_precision(encodes=True)
    if (encoder := encoding._columns) is None:
        number = {"kind": "number", "largest": LARGEST}
        return [{"column": place} | number for place in range(model.n_features_in_)]
    names = _checked(encoder.names or range(model.n_features_in_))
    # Each column that the encoder sees is one part of a column of the schema's.
    read = [(c, part) for c in schema.inputs for part in c.parts or [""]] if schema else []
    features = []
    for (place, part), levels in zip(encoder.sources, encoder.levels, strict=True):
        name, column = names[place], (encoder._read or {}).get(place)
        if column is not None and column.kind == "text":
            raise refusal(
                f"{name!r} is free text, whose features only hpo can compute. Drop the column, or "
                "give it the type 'category' or 'ignored'."
            )
        if column is not None and not column.is_feature:
            features.append({"column": name, "kind": "unused"})
            continue
        if read:
            column, part = read[place]
            name = column.name
        if levels is None:
            feature = _number(name, column, part) | {"largest": LARGEST}
            feature |= {} if is_double else {"dtype": "float32"}
        else:
            feature = _category(levels, column, is_exact=encoder._read is None and not schema)
        features.append({"column": name} | feature)
    if len(features) != model.estimator_.n_features_in_:
        raise refusal("its booster's features are not those of the table's columns.")
    return features


def _number(name: Any, column: Column | None, part: str) -> Feature:
    if column is None:
        return {"kind": "number"}
    if column.notation:
        raise refusal(
            f"{name!r} is written with {column.notation}, which only hpo can read. Convert the "
            "column to numbers, and fit again."
        )
    if part:
        # By its name in pandas.
        part = "day of week" if part == "weekday" else part
        return {"kind": "date", "part": part, "zone": column.zone or None}
    codes = numbers.parse(column.missing, column.decimal)
    details = {"unit": column.unit, "missing": codes[np.isfinite(codes)].tolist()}
    return {"kind": "number"} | {key: value for key, value in details.items() if value}


def _category(levels: pd.Index, column: Column | None, is_exact: bool) -> Feature:
    texts = list(map(_text, levels))
    feature: Feature = {"kind": "category", "categories": texts}
    if is_exact:
        return feature
    # The ways of writing a category that plain code can tell: case, spaces, and 007 read as 7.
    spellings = [{_folded(text), _as_number(text)} - {""} for text in texts]
    claims = Counter(spelling for own in spellings for spelling in own)
    sure = [(text, code) for code, own in enumerate(spellings) for text in own if claims[text] == 1]
    matcher = Matcher([to_text(to_cell(level)) for level in levels])
    found = matcher.positions([text for text, _ in sure])
    folded = {text: code for (text, code), ours in zip(sure, found, strict=True) if ours == code}
    if column is not None and column.levels:
        # pandas reads a category such as "None" as missing.
        [blank] = column.read(pd.Series([np.nan]), Context([], from_frame=True))
        feature |= {"blank": texts.index(blank)} if blank in texts else {}
    return feature | {"folded": dict(sorted(folded.items()))}


def _text(value: Any) -> str:
    """As the recipe spells a cell. One blank turns a column of integers into floats."""
    is_whole = isinstance(value, float | np.floating) and float(value).is_integer()
    return str(int(value) if is_whole else value)


def _folded(text: str) -> str:
    return " ".join(text.casefold().split())


def _as_number(text: str) -> str:
    return _text(float(text)) if numbers.is_plain(text, ".") else ""


def _checked(names: Sequence[Any]) -> list[Any]:
    if len(set(names)) < len(names) or not all(isinstance(n, str | Integral) for n in names):
        raise refusal("its columns need names that are text or whole numbers, and all different.")
    return list(names)
