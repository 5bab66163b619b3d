"""What a release stored in MLflow opens whole in this one. The sample is never written again."""

import base64
import json
import zlib
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from mlflow.entities import Param

import prevops
from prevops._alerts import State
from prevops._monitor import rows_of
from prevops._store.formats import entry_from, entry_text, joined_pieces, record_from, record_tags
from prevops._store.ledger import _loaded
from tests.estimation.simulated import CLASSES, classified
from tests.sites import day, scored

SAMPLE = Path(__file__).with_name("monitor-1.json")
ACTIVE = SimpleNamespace(lifecycle_stage="active")


def sample():
    return json.loads(SAMPLE.read_text(encoding="utf-8"))


def sample_records():
    return [record_from(params) for params in sample()["records"].values()]


def unpacked(params):
    packed = "".join(value for key, value in sorted(params.items()) if ".record." in key)
    return json.loads(zlib.decompress(base64.b64decode(packed)))


def holds(new, old):
    """Whether all of `old` is in `new`, which may have more fields."""
    if isinstance(old, dict):
        return all(key in new and holds(new[key], value) for key, value in old.items())
    if isinstance(old, list):
        return len(new) == len(old) and all(map(holds, new, old))
    return new == old


def test_no_field_of_a_record_or_an_entry_is_lost():
    for params in sample()["records"].values():
        assert holds(unpacked(record_tags(record_from(params))), unpacked(params))
    for text in sample()["ledger"].values():
        stored = json.loads(text)
        del stored["format"]
        param, tags = entry_text(entry_from(text, {}), stored["writer"])
        assert holds(
            json.loads(joined_pieces(json.loads(param)["tags"], tags) if tags else param), stored
        )


def test_the_history_reads_as_it_did():
    stored, state = sample(), State()
    for _, text in sorted(stored["ledger"].items()):
        state.apply(entry_from(text, {}))
    records = [record_from(stored["records"][state.refs[b].run]) for b in sorted(state.refs)]
    assert holds(rows_of(records, state.alerted), stored["history"])
    assert state.accept and state.mute and state.alerts.drifting and not state.pending


def restored(site):
    """Put the sample into the site's MLflow, as its monitor."""
    stored, client = sample(), site.client
    experiment = client.create_experiment(site.settings["name"], (site.folder / "runs").as_uri())
    ledger = client.create_run(experiment, tags={"prevops.role": "ledger"}).info.run_id
    client.set_experiment_tag(experiment, "prevops.ledger", ledger)
    entries = json.dumps(stored["ledger"])
    for old, params in stored["records"].items():
        run = client.create_run(experiment).info.run_id
        client.log_batch(run, params=[Param(*pair) for pair in params.items()])
        entries = entries.replace(old, run)
    client.log_batch(ledger, params=[Param(*pair) for pair in json.loads(entries).items()])

    site.configure(drift={"baseline_batches": 8}, alerts={"remind_every": "9999w"})
    return stored


def test_the_monitor_goes_on_from_a_stored_baseline(site, slack):
    stored = restored(site)
    site.write(20, scored(stored["normal"]))
    (row,) = site.run().itertuples()
    assert (row.batch, row.status) == (day(20), "stable")
    assert row.expected == pytest.approx(stored["normal"], abs=0.01)
    assert "recovered" in slack.texts[0]


def test_a_newer_format_is_refused():
    with pytest.raises(prevops.PrevopsError, match="Upgrade prevops"):
        entry_from('{"format": 99}', {})
    with pytest.raises(prevops.PrevopsError, match="Upgrade prevops"):
        record_from({"prevops.format": "99"})


def test_a_format_2_store_opens_from_its_checkpoint_and_from_its_entries():
    text = SAMPLE.with_name("monitor-2.json").read_text()
    stored = json.loads(text)
    runs = {
        run: SimpleNamespace(data=SimpleNamespace(**data), info=ACTIVE)
        for run, data in stored["runs"].items()
    }
    client = SimpleNamespace(get_run=runs.get)
    for tags in (stored["experiment"], {"prevops.ledger": stored["experiment"]["prevops.ledger"]}):
        state = _loaded(client, "sample", SimpleNamespace(tags=tags)).state
        records = [record_from(runs[ref.run].data.tags) for ref in state.valid]
        assert holds(rows_of(records, state.alerted), stored["history"])
        assert state.alerts.drifting and state.delivered and not state.pending


def test_format_2_validation_results_open_whole():
    for stored in json.loads(SAMPLE.with_name("validation-2.json").read_text()).values():
        assert holds(json.loads(json.dumps(prevops.Validation.from_dict(stored).to_dict())), stored)
        found = prevops.Validation.from_dict(stored)
        if found.multiclass:
            batch = classified(np.random.default_rng(0), 1000, [0.7, 0.1, 0.1, 0.1])[1]
            assert prevops.estimate(batch, found)[CLASSES[0]].prevalence > 0.5
