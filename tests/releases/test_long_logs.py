"""Format 2 stores long lists of versions as changes. Format 1 stores the whole state."""

from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import savedflow as sf
from savedflow.protos import manifest_pb2
from savedflow.releases.glance import glance
from savedflow.serializer import errors
from savedflow.serializer.formats.records import bases
from savedflow.serializer.formats.records.bases import Label, State, StoredVersion
from savedflow.serializer.formats.records.sealing import seal
from savedflow.serializer.storage.log import Log
from support.versions import publish

LABELLED = State(labels=(Label("prod", (1,), 1),), format=2)


class Records(Log):
    """A log in a dict, which counts its reads."""

    def __init__(self):
        vars(self).update(data={}, reads=[])

    def place(self, number):
        return Record(self, number)

    def add(self, state):
        state = replace(state, number=len(self.data) + 1)
        self.data[state.number] = bases.encode_state(state, self)
        return state


class Record:
    def __init__(self, log, number):
        self.log, self.number, self.size = log, number, len(log.data.get(number, b""))

    def stat(self):
        return self

    def read(self):
        self.log.reads.append(self.number)
        return self.log.data[self.number]


def published(state):
    number = state.highest + 1
    new = StoredVersion(number, f"{number:024x}", f"{number:032x}", number, metrics={"auc": 0.5})
    return replace(state, highest=number, kept=(*state.kept, new))


def changed(state, action, place):
    if action == "publish" or not state.kept:
        return published(state)
    kept, chosen = state.kept, state.kept[place % len(state.kept)]
    if action == "pin":
        pinned = replace(chosen, pinned=not chosen.pinned)
        return replace(state, kept=tuple(pinned if k is chosen else k for k in kept))
    gone = (chosen.gone,) if action == "withdraw" else ()
    return replace(
        state, kept=tuple(k for k in kept if k is not chosen), withdrawn=state.withdrawn + gone
    )


ACTIONS = st.sampled_from(["publish", "publish", "pin", "retire", "withdraw"])


@settings(max_examples=6)
@given(st.integers(0, 30), st.lists(st.tuples(ACTIONS, st.integers(0, 99)), min_size=45))
def test_every_state_reads_as_it_was_written(unlabelled, changes):
    log, state, written = Records(), State(), []
    for _ in range(unlabelled):
        written.append(state := log.add(published(state)))
    state = replace(state, labels=LABELLED.labels, format=2)
    for action, place in changes:
        written.append(state := log.add(changed(state, action, place)))
    for state in written:
        assert bases.read_base_record(log, state.number) == state
        assert bases.read_base_entry(log, state.number).kept[-1:] == state.kept[-1:]


def test_the_log_grows_linearly_and_its_state_is_in_a_few_records(monkeypatch):
    monkeypatch.setattr(bases, "_SPANS", (4, 16, 64))  # the same shape, in a short log
    log, state, sizes = Records(), LABELLED, []
    for _ in range(5):
        for _ in range(64):
            state = log.add(published(state))
        sizes.append(sum(map(len, log.data.values())) - sum(sizes))
    assert max(sizes[2:]) < 1.02 * sizes[2] < 64 * 1000
    log.reads.clear()
    assert len(bases.read_base_record(log, 319).kept) == 319
    assert log.reads == [319, 316, 304, 256, 192, 128, 64]


def test_a_record_that_builds_on_itself_is_damaged():
    log = Records()
    log.data[1] = seal(manifest_pb2.Record(number=1, base={"parent": 1}), 2)
    with pytest.raises(errors.CorruptModelError, match="builds on a later record"):
        bases.read_base_record(log, 1)


def test_a_base_has_format_2_from_its_first_label_on(tmp_path):
    for number in range(1, 20):
        publish(number, tmp_path, reason="Nightly")
    sf.promote(tmp_path, 2, "prod")
    assert publish(5, tmp_path).version == 5
    assert publish(20, tmp_path).version == 20
    assert sf.rollback(tmp_path, to=18).withdrawn == (19, 20)
    seen = glance(sf.Location(tmp_path))
    assert (seen.live, seen.labels) == (18, {"prod": 2})
    assert publish(21, tmp_path, keep=2).retired == (1, *range(3, 18))
    records = [
        manifest_pb2.Record.FromString(p.read_bytes()) for p in sorted(tmp_path.glob("_log/*"))
    ]
    assert [record.format_version for record in records] == [1] * 19 + [2] * 5
    assert [len(record.base.kept) for record in records] == [*range(1, 20), 3, 1, 1, 1, 3]
    assert seen.published == records[20].base.unix_ms / 1000
