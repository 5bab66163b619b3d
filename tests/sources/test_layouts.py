"""No result depends on the order of the rows, or on how they are split into groups and parts."""

import json
from collections import Counter
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest

import prevops
from prevops._base import MAX_SEGMENT_VALUES, POOLED, InvalidBatch
from prevops._scan import scan_batch
from prevops._sources.formats import delimited, text
from tests.sources.samples import HALF, histogram, listed, save, scan, sizes

ROWS = 400
FRAUD = {"prediction": "label", "positive": "fraud"}

# The values that each column draws from, with their weights, and the source's keys.
CASES = {
    "rare positive": ({"label": {"fraud": 1, "ok": 99}}, {"score": None, **FRAUD}),
    "listed negatives": (
        {"label": {"fraud": 1, "cat": 50, "dog": 48, "bird": 1}},
        {"score": None, **FRAUD, "negative": ["cat", "dog"]},
    ),
    "failed calls": (
        {"label": {"fraud": 9, "ok": 89, "ERROR": 2, "okk": 0.2}},
        {"score": None, **FRAUD},
    ),
    "yes and no as scores": ({"score": {"yes": 5, "no": 93, "Yes.": 1, None: 1}}, {}),
    "gaps and rounding": ({"score": {0.1: 70, 0.7: 20, 1.00001: 8, None: 2}}, {}),
    "typed scores": ({"score": {"0": 50, "1": 9, "0.25": 30, "25%": 9, "NA": 2}}, {}),
    "confidence": (
        {"score": {0.6: 1, 0.95: 1}, "label": {"fraud": 1, "ok": 30}},
        {**FRAUD, "scale": "confidence"},
    ),
    "refused: three classes": (
        {"label": {"fraud": 5, "cat": 50, "dog": 45}},
        {"score": None, **FRAUD},
    ),
    "refused: words among scores": ({"score": {"yes": 20, "no": 20, "0.3": 60}}, {}),
    "refused: many gaps": ({"score": {0.1: 80, None: 20}}, {}),
    "refused: unnamed confidence": ({"score": {0.6: 1, 0.9: 1}, "label": {"1": 30, "0": 1}}, {}),
}


def drawn(random, weights):
    chances = np.array(list(weights.values())) / sum(weights.values())
    return random.choice(np.array(list(weights), object), ROWS, p=chances).tolist()


def write(frame, path, random):
    if path.suffix == ".parquet":
        frame.to_parquet(path, index=False, row_group_size=int(random.integers(5, 100)))
    elif path.suffix == ".csv":
        frame.to_csv(path, index=False)
    else:  # as most writers of JSON do, leave out what is null
        rows = frame.to_dict("records")
        lines = (json.dumps({k: v for k, v in row.items() if pd.notna(v)}) for row in rows)
        path.write_text("\n".join(lines))


def outcome(path, keys):
    try:
        found = scan(path, segments=["shop"], **keys)
    except InvalidBatch:
        return "refused"
    return found, list(found.segments)


@pytest.mark.parametrize("ending", ["parquet", "csv", "jsonl"])
@pytest.mark.parametrize("case", CASES)
def test_every_layout_gives_the_same_result(tmp_path, monkeypatch, case, ending):
    monkeypatch.setattr(text, "BLOCK_BYTES", 2**10)
    monkeypatch.setattr(delimited, "_HEAD_BYTES", 2**8)
    random = np.random.default_rng(3)
    columns, keys = CASES[case]
    shops = {None: 30} | {f"s{i}": 1 for i in range(600 if case == "confidence" else 3)}
    cells = {name: drawn(random, weights) for name, weights in (columns | {"shop": shops}).items()}
    frame = pd.DataFrame({"id": range(ROWS), **cells})
    frame.to_parquet(tmp_path / "whole.parquet", index=False)
    expected = outcome(tmp_path / "whole.parquet", keys)
    assert (expected == "refused") == case.startswith("refused")

    for number, column in enumerate(frame.columns):
        ordered = frame.sort_values(column, na_position="first")
        cuts = [0, 1, *sorted(random.choice(range(2, ROWS - 1), 2, replace=False)), ROWS - 1, ROWS]
        (folder := tmp_path / str(number)).mkdir()
        for part, (start, end) in enumerate(pairwise(cuts)):
            write(ordered[start:end], folder / f"part-{part}.{ending}", random)
        assert outcome(folder, keys) == expected, column


@pytest.mark.parametrize("parts", [1, 3])
@pytest.mark.parametrize("small", [MAX_SEGMENT_VALUES - 1, 12_000])
def test_the_smallest_segments_are_pooled(tmp_path, parts, small):
    shops = [f"s{i:05}" for i in range(small)] + ["x"] * 500 + ["y"] * 300 + [None] * 7
    for i, some in enumerate(np.array_split(np.array(shops, object), parts)):
        save(tmp_path / f"{i}.parquet", {"score": np.full(len(some), 0.1), "shop": list(some)})
    found = scan(tmp_path, segments=["shop"])
    rows = sizes(found)
    assert found.whole.rows == sum(rows.values()) == len(shops)
    assert (rows["x"], rows["y"], rows[None]) == (500, 300, 7)
    assert rows[POOLED] == (1 if small < MAX_SEGMENT_VALUES else small)

    frame = pd.DataFrame({"day": 1, "score": 0.1, "shop": shops})
    validation = prevops.Validation.from_counts(tp=90, fn=10, tn=90, fp=10)
    tracked = prevops.track(frame, validation, segment="shop").dropna(subset="segment")
    assert Counter(tracked["rows"]) == Counter(rows.values())


@pytest.mark.parametrize(
    ("name", "row", "malformed"),
    [
        ("a.csv", "{},Ann,0.25", "2024-03-02,Roe, Ann,0.25"),
        ("a.csv", "Ann,{},0.25", "Roe, Ann,2024-03-02,0.25"),
        ("a.csv", "Ann,{},0.25", "2024-03-02,0.25"),
        ("a.jsonl", '{{"day": "{}", "score": 0.25}}', '{"day": "2024-03-02", "score": 0.'),
    ],
)
def test_a_malformed_row_spoils_only_its_own_batch(tmp_path, name, row, malformed):
    header = [row.format("day").replace("0.25", "score")] if name == "a.csv" else []
    lines = header + [row.format(f"2024-03-0{day}") for day in (1, 2, 3) for _ in range(4)]
    lines.insert(2, malformed)
    source, listing = listed(save(tmp_path / name, "\n".join(lines)), batch="day")
    first, second, third = listing.ready
    for batch in (first, third):
        assert scan_batch(source, batch, HALF)[None].whole == histogram([0.25] * 4)
    with pytest.raises(InvalidBatch, match="line 3: "):
        scan_batch(source, second, HALF)
