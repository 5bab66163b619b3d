"""Races, kills and outages lose nothing and count nothing twice. `make faults` runs it long."""

import os
import random
import re
import uuid
from collections import Counter

import pandas as pd
import pytest

import prevops
from prevops._monitor.outputs.delivery import LEASE
from tests.faults import victims
from tests.faults.managed import Limits
from tests.faults.outages import unreliable
from tests.sites import HIGH, NORMAL, Site, day, register, scored
from tests.slack import slack_serving, words_of

ROUNDS = int(os.environ.get("PREVOPS_FAULT_ROUNDS", 8))
SEED = int(os.environ.get("PREVOPS_FAULT_SEED", 0))
ROUNDS_PER_MONITOR = 4  # then a new one starts, so that first runs are raced and killed often
SETTINGS = {
    "rescaled": {"path": "rescaled/{batch}.parquet"},
    "labels": {"path": "labels.parquet", "label": "y"},
    "notify": [{"url_env": "SECOND"}],
}
_EVENT = re.compile(
    r"(?<=above the limit of 12.0%, since )\S{10}|as of \S{10}|batch \S{10}(?= \w+ invalid)"
)


class World:
    """Batches that arrive at random, and what a faultless monitor would make of them."""

    def __init__(self, site, slack, chance, second=None):
        self.channels, self.labelled = [slack, *filter(None, [second])], set()
        self.site, self.slack, self.chance = site, slack, chance
        self.frames, self.gaps, self.events = {}, [], set()
        self.rate, self.next = NORMAL, 0
        self.clock = self.excuses = 0
        self.hosts = [site.folder / host for host in ("a", "b")]
        for host in self.hosts:
            host.mkdir()

    def put(self, number, rate):
        frame = scored(rate, seed=self.chance.randrange(10**6))
        self.frames[day(number)] = self.site.write(
            number, frame.assign(id=frame["id"] + number * 10**4)
        )

    def label(self):
        """The labels of one batch arrive in the table, or are taken out of it."""
        whole = sorted(batch for batch, frame in self.frames.items() if frame is not None)
        self.labelled ^= {self.chance.choice(whole)}
        rows = [scored(0, 0), *(self.frames[batch] for batch in self.labelled)]
        pd.concat(rows).to_parquet(self.site.folder / "labels.parquet")

    def arrive(self):
        rate = self.chance.choice([NORMAL, HIGH])
        if rate != self.rate:
            self.events.add(day(self.next) if rate == HIGH else f"as of {day(self.next)}")
        self.put(self.next, rate)
        self.rate, self.next = rate, self.next + 1
        if rate == NORMAL:  # leave a day whose batch changes no alert, whenever it comes
            self.gaps.append(self.next)
            self.next += 1

    def change(self):
        for _ in range(self.chance.randint(1, 2)):
            self.arrive()
        if not self.gaps:
            return
        number = self.chance.choice(self.gaps)
        action = self.chance.choice(["write", "write", "copy", "break"])
        if action == "write":  # late, rewritten or mended
            self.put(number, NORMAL)
        elif action == "copy" and self.frames.get(day(number)) is not None:
            self.site.write(number, self.frames[day(number)])
        elif day(number) not in self.frames:
            self.site.spoil(number)
            self.frames[day(number)] = None

    def race(self, *kills):
        self.clock += LEASE.seconds + 1  # the last round's claims have expired
        environment = {"SLACK_WEBHOOK_URL": self.slack.webhook, "SECOND": self.channels[-1].webhook}
        common = [(self.site.config, environment, self.chance.choice(self.hosts)) for _ in kills]
        codes = victims.race(
            *((victims.run, (*c, self.clock, *kill)) for c, kill in zip(common, kills, strict=True))
        )
        assert set(codes) <= {0, victims.KILLED}
        for copy in self.site.folder.glob("rescaled/[!._]*"):
            assert len(pd.read_parquet(copy)) == 2000
        return codes.count(victims.KILLED)

    def check(self, validation):
        for channel in self.channels:
            channel.script = []
        self.race(())
        whole = self.site.assert_whole().set_index("batch")
        assert list(whole.index) == sorted(self.frames)
        for batch, frame in self.frames.items():
            if frame is None:
                assert whole["status"][batch] == "invalid"
                self.events.add(f"batch {batch}")
                continue
            estimate = prevops.estimate(frame["score"], validation, method="rogan-gladen")
            assert whole["rogan_gladen"][batch] == pytest.approx(estimate.prevalence, abs=1e-12)
            true = frame["y"].mean() if batch in self.labelled else float("nan")
            assert whole["audited"][batch] == pytest.approx(true, nan_ok=True)
            copy = pd.read_parquet(self.site.folder / "rescaled" / f"{batch}.parquet")
            assert copy["score"].equals(frame["score"])
        for channel in self.channels:
            told = Counter(event for message in channel.messages for event in _events(message))
            assert self.events <= set(told), "\n\n".join(map(words_of, channel.messages))
            assert all(event.startswith("batch") for event in set(told) - self.events)
            assert max(told.values(), default=1) <= 1 + self.excuses + channel.lost


def _events(message):
    lines = [line for line in words_of(message).splitlines() if not line.startswith("Latest")]
    return set(_EVENT.findall("\n".join(lines)))


def play(folder, uri, slack, outages=None):
    with slack_serving() as second:
        _play(folder, uri, slack, second, outages)


def _play(folder, uri, slack, second, outages):
    held_out = scored(0.3, 20_000, seed=99)
    validation = prevops.Validation.from_scores(held_out["y"], held_out["score"])
    faults = Counter()
    for start in range(0, ROUNDS, ROUNDS_PER_MONITOR):
        chance = random.Random(f"{SEED} {start}")
        (folder / str(start)).mkdir()
        site = Site(folder / str(start), uri, name=f"/Shared/{uuid.uuid4().hex}", **SETTINGS)
        world = World(site, slack, chance, second)
        slack.messages, slack.lost, second.messages, second.lost = [], 0, [], 0
        for _ in range(ROUNDS_PER_MONITOR):
            world.change(), world.label()
            for channel in (slack, second):
                channel.script = chance.choices(
                    [200, 500, 429, 404, "drop", "lose"], k=chance.randrange(5)
                )
            if outages:
                outages.calm, outages.length = chance.randrange(140), chance.choice([0, 1, 4, 1000])
            ways = [
                (),
                (chance.randrange(30),),
                (chance.randrange(140),),
                (None, chance.random() * 2),
            ]
            killed = world.race(*chance.sample(ways, chance.randint(2, 3)))
            world.excuses += killed + bool(outages and outages.failed)
            faults.update(rounds=1, kills=killed)
            if outages:
                faults.update(failed_requests=outages.failed)
                outages.length = outages.failed = 0
        world.check(validation)
        faults.update(batches=len(world.frames), events=len(world.events))
    print(dict(faults))
    assert faults["kills"] and faults["events"]


def test_faults_on_sqlite(tmp_path, fraud_store, slack):
    play(tmp_path, fraud_store, slack)


def test_faults_on_a_server_with_postgresql(tmp_path, mlflow_on_postgres, slack):
    register(mlflow_on_postgres, "fraud")
    with unreliable(mlflow_on_postgres) as outages:
        play(tmp_path, outages.url, slack, outages)


def test_racers_send_exactly_one_message(full_site, slack):
    world = World(full_site, slack, random.Random(0))
    full_site.arrive(NORMAL, HIGH)
    world.race((), (), (), ())
    assert len(slack.messages) == 1 and len(full_site.assert_whole()) == 2


def test_the_very_first_run_may_be_raced_and_killed_before_there_is_a_store(tmp_path, slack):
    site = Site(tmp_path, f"sqlite:///{tmp_path}/new/mlflow.db")
    world = World(site, slack, random.Random(0))
    assert world.race((None, 0.3)) == 1
    world.race((), (3,), (5,), ())
    register(site.uri, "fraud")
    site.step(NORMAL)
    assert len(site.assert_whole()) == 1


def test_faults_within_the_limits_of_a_managed_mlflow(tmp_path, mlflow_server, slack):
    register(mlflow_server, "fraud")
    with unreliable(mlflow_server) as outages:
        outages.limits = Limits(per_run=40)  # the runs here start a new ledger run after 12 entries
        play(tmp_path, outages.url, slack, outages)
    assert outages.limits.refused == []
