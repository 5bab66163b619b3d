import numpy as np
import pyarrow as pa
import pytest

from prevops._base import BINS, MAX_SEGMENT_VALUES, MIDDLE, Cutoff, Segment, bin_of
from prevops._config import SourceSettings
from prevops._scan import model_versions, scan_batch
from prevops._scan.tally import Tally
from prevops._sources import Chunk, single_file
from tests.sources.samples import histogram, save, scan, sizes


def test_bins_follow_their_definition_with_or_without_bounds():
    logits = np.random.default_rng(0).uniform(-20, 20, 20_000)
    scores = 1 / (1 + np.exp(-logits))
    fraction, exponent = np.frexp(np.clip(scores / (1 - scores), 2.0**-24, 2.0**24))
    expected = MIDDLE + 256 * (exponent - 2) + np.floor(512 * fraction + 0.5)
    assert np.array_equal(bin_of(scores), expected)
    for width in (5, 16.6, 16.7, 20):
        some = scores[abs(logits) < width]
        assert np.array_equal(bin_of(some, (some.min(), some.max())), bin_of(some))
    assert bin_of(np.array([0.0, 0.5, 1.0])).tolist() == [0, MIDDLE, BINS - 1]


def test_parts_threads_and_segments_add_up(tmp_path):
    random = np.random.default_rng(1)
    scores, lands = random.beta(1, 4, 60_000), random.integers(50, size=60_000)
    scores[::100] = np.nan
    for i, rows in enumerate(np.array_split(np.argsort(lands), 5)):
        table = {"score": scores[rows], "land": lands[rows].astype(str), "big": lands[rows] > 9}
        save(tmp_path / f"{i}.parquet", table, row_group_size=5_000)
    scanned, present = scan(tmp_path, segments=["land", "big"]), ~np.isnan(scores)
    assert (scanned.whole, scanned.missing) == (histogram(scores[present]), 600)
    expected = {Segment("land", str(land)): lands == land for land in range(50)}
    expected |= {Segment("big", "true"): lands > 9, Segment("big", "false"): lands <= 9}
    assert scanned.segments == {
        s: histogram(scores[rows & present]) for s, rows in expected.items()
    }


@pytest.mark.parametrize(
    ("cells", "name"),
    [
        ([7, None], "7"),
        ([7.0, float("nan")], "7"),
        (["7.0", " "], "7"),
        (pa.array([7, None], pa.decimal128(5, 2)), "7"),
        (pa.array([0.1, None], pa.float32()), "0.1"),
        ([True, None], "true"),
        (["True", ""], "true"),
        (pa.array([19787, None], pa.date32()), "2024-03-05"),
        (pa.array(["null", None], pa.large_string()), "null"),
        (["<!channel>", None], "<!channel>"),
        (["東京", ""], "東京"),
    ],
)
def test_segment_names(tmp_path, cells, name):
    path = save(tmp_path / "a.parquet", {"score": [0.1, 0.2], "x": cells})
    assert sizes(scan(path, segments=["x"])) == {name: 1, None: 1}


def test_the_limit_counts_only_values_that_occur(tmp_path):
    codes = pa.array([*range(MAX_SEGMENT_VALUES), None], pa.int16())
    cells = pa.DictionaryArray.from_arrays(codes, [f"v{i}" for i in range(5_000)])
    path = save(tmp_path / "a.parquet", {"score": [0.1] * len(cells), "x": cells})
    assert len(scan(path, segments=["x"]).segments) == MAX_SEGMENT_VALUES + 1


def test_segment_counts_do_not_overflow():
    tally = Tally(SourceSettings(path="{batch}", score="score"), {None: Cutoff()}, {"x": None})
    for _ in range(3):
        tally.add(Chunk(pa.table({"score": [0.9], "x": ["a"]}), "", counts=np.array([2**31])))
    scanned = tally.summary().scans[None]
    assert (scanned.whole.flagged, sizes(scanned)) == (3 * 2**31, {"a": 3 * 2**31})


def test_each_version_has_its_own_cutoff(tmp_path):
    content = "v,score\n10,0.4\n9,0.4\n10.0,0.6\n,0.9\n9,0.1\n11,\n"
    path = save(tmp_path / "a.csv", content)
    source, batch = single_file(path, score="score", model_version="v", max_missing=0.2)
    assert model_versions(source, batch) == [None, "9", "10", "11"]
    cutoffs = {"9": Cutoff(0.3), "10": Cutoff(0.6, strict=True), "11": Cutoff(), None: Cutoff()}
    scans = scan_batch(source, batch, cutoffs)
    found = {v: (one.whole.rows, one.whole.flagged, one.missing) for v, one in scans.items()}
    assert found == {"9": (2, 1, 1), "10": (2, 0, 0), None: (1, 1, 0)}
