"""Seeded damage to model files: by accident, and by edits that come with a fresh checksum."""

import json
import os
import tracemalloc
from dataclasses import replace
from functools import reduce
from operator import getitem
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
from parts import changed

import chyll
from chyll import InputError
from chyll.automaton.automaton import Automaton
from chyll.automaton.flow import Terms
from chyll.automaton.modes import Mode, Sampling
from chyll.core.geometry import Levels
from chyll.core.maps import single
from chyll.model import file
from chyll.model.model import parts_of
from chyll.model.trials import Trials

FIXTURES = Path(__file__).parent / "fixtures"
NAN, INF = float("nan"), float("inf")


def with_every_part(automaton, recorded):
    (mode,), size = automaton.modes, 2
    width = len(mode.flow.linear) - 1
    flow = replace(mode.flow, terms=Terms(((0, 1),), single(np.ones((1, width)))))
    modes = (Mode("one", flow, single(np.ones((width + 1, 3)))),) * 2
    rates = np.ones((size + 1, size - recorded))
    sampling = Sampling(automaton.largest_step, single(np.ones(recorded)), single(rates))
    return replace(automaton, modes=modes, levels=(Levels(1, single([0, 1])),), sampling=sampling)


@pytest.fixture(scope="module")
def originals(tmp_path_factory):
    """Files that between them hold every kind of part: modes, an ensemble, held-out runs."""
    contents = {}
    for kind in ("chart", "direct", "driven"):
        model = chyll.load(FIXTURES / f"format1-{kind}.chyll")
        leader = parts_of(model).predictor
        switching = with_every_part(leader.find(Automaton), len(model.state_names))
        leader = leader.following(switching).following(
            leader.dynamics if kind == "direct" else switching
        )
        size, u = len(model.state_names), np.ones(20) if model.input_names else None
        run = chyll.Trajectory(np.arange(20), np.ones((20, size)), u)
        model = changed(
            model,
            held_out=replace(model.held_out, mse=INF, median_abs=NAN),
            members=(leader, replace(leader, routes=(switching,))),
            trials=Trials((run,), [[4.5]], 1, np.ones(size)),
            curves={"flow": [1.0, NAN]},
        )
        path = tmp_path_factory.mktemp("originals") / kind
        model.save(path)
        contents[kind] = path.read_bytes()
    return contents


@pytest.fixture
def path(tmp_path):
    return tmp_path / "damaged.chyll"


def is_refused(path, content=None):
    if content is not None:
        path.write_bytes(content)
    try:
        chyll.load(path)
    except InputError as error:
        assert str(error).startswith(repr(str(path))) and str(error).isprintable()
        return True
    return False


def split(content):
    """The table of contents, and the bytes of the arrays."""
    end = 8 + int.from_bytes(content[:8], "little")
    return json.loads(content[8:end]), content[end:]


def joined(table, body=b""):
    text = json.dumps(table).encode()
    return len(text).to_bytes(8, "little") + text + body


class Edit:
    """A file taken apart, to be put together again with the right checksum."""

    def __init__(self, content):
        self.model = json.loads(split(content)[0]["__metadata__"]["chyll"])["model"]
        self.arrays = safetensors.numpy.load(content)

    def places(self, value=None, place=()):
        value = value if place else self.model
        if isinstance(value, dict | list):
            for key in value if isinstance(value, dict) else range(len(value)):
                yield (*place, key)
                yield from self.places(value[key], (*place, key))

    def get(self, place):
        return reduce(getitem, place, self.model)

    def put(self, place, value):
        if isinstance(value, np.ndarray):
            self.arrays[self.get(place)] = np.array(value, order="C")
        else:
            self.get(place[:-1])[place[-1]] = value
        return self

    def signed(self, version=file.FORMAT):
        digest = file._digest(self.model, self.arrays)
        header = {"format_version": version, "sha256": digest, "model": self.model}
        return safetensors.numpy.save(self.arrays, metadata={"chyll": json.dumps(header)})


def test_the_originals_load_and_survive_being_taken_apart(originals, path):
    for content in originals.values():
        assert Edit(content).signed() == content
        assert not is_refused(path, content)


ACCIDENTS = {
    "cut short": lambda whole, at, junk: whole[:at],
    "bit flipped": lambda whole, at, junk: (
        whole[:at] + bytes([whole[at] ^ 1 << junk[0] % 8]) + whole[at + 1 :]
    ),
    "overwritten": lambda whole, at, junk: whole[:at] + junk + whole[at + len(junk) :],
    "inserted": lambda whole, at, junk: whole[:at] + junk + whole[at:],
    "left out": lambda whole, at, junk: whole[:at] + whole[at + len(junk) :],
    "appended": lambda whole, at, junk: whole + junk,
}


@pytest.mark.parametrize("accident", ACCIDENTS)
def test_accidents_are_refused(originals, path, accident):
    whole, rng = originals["chart"], np.random.default_rng(0)
    header = len(whole) - len(split(whole)[1])
    anywhere = [*rng.integers(header, size=60), *rng.integers(len(whole), size=15)]
    for at in [0, 7, 8, header, len(whole) - 1, *anywhere]:
        if not is_refused(path, ACCIDENTS[accident](whole, at, rng.bytes(rng.integers(1, 40)))):
            # Such as a change in the seventeenth digit of a number, which is then the same number.
            chyll.load(path).save(path)
            assert path.read_bytes() == whole


def test_a_header_length_that_lies_is_refused(originals, path):
    whole = originals["chart"]
    true = int.from_bytes(whole[:8], "little")
    for length in (0, 1, true - 8, true + 8, len(whole), 2**23, 2**32, 2**63, 2**64 - 1):
        assert is_refused(path, length.to_bytes(8, "little") + whole[8:]), length


def test_a_table_of_contents_that_lies_is_refused(originals, path):
    types = [{"dtype": name} for name in ("F64", "I32", "BF16", "F8_E4M3", "object")]
    shapes = [{"shape": shape} for shape in ([], [2, 3], [-1], [2**40, 2**40], "3")]
    same_bytes = [{"dtype": "BF16", "shape": [12]}, {"dtype": "F8_E4M3", "shape": [24]}]
    for change in (*types, *shapes, *same_bytes, {"data_offsets": [0, 2**50]}):
        table, body = split(originals["chart"])
        table[
            Edit(originals["chart"]).model["members"][0]["routes"][0]["modes"][0]["flow"]["linear"]
        ] |= change
        assert is_refused(path, joined(table, body)), change


def test_huge_things_are_refused_in_little_memory(originals, path):
    def described(text, **arrays):
        return joined({"__metadata__": {"chyll": text}, **arrays})

    repeated = Edit(originals["chart"])
    repeated.model["members"][0]["routes"][0]["edges"] *= 100
    array = {"dtype": "F32", "shape": [2**29], "data_offsets": [0, 2**31]}
    files = [
        (described("[" * 200_000 + "]" * 200_000), 0),
        (described("[" + "[]," * 3_000_000 + "0]"), 0),
        (described('{"format_version": ' + "9" * 100_000 + "}"), 0),
        (repeated.signed(), 0),
        (b"t,x\n", 2**31),
        (joined({"weights": array}), 2**31),
        (described('{"format_version": 1}', weights=array), 2**31),
    ]
    for content, zeros in files:
        path.write_bytes(content)
        os.truncate(path, len(content) + zeros)  # sparse, so it takes no room
        tracemalloc.start()
        try:
            assert is_refused(path)
            assert tracemalloc.get_traced_memory()[1] < 30e6
        finally:
            tracemalloc.stop()
    path.unlink()


def test_a_pipe_is_refused_without_waiting_for_a_writer(path):
    os.mkfifo(path)
    with pytest.raises(InputError, match="is a pipe"):
        chyll.load(path)


@pytest.mark.parametrize("version", ["2", 2.0, 1.5, True, None, 0, -1, 1, [2], NAN])
def test_a_false_version_is_refused(originals, path, version):
    assert is_refused(path, Edit(originals["chart"]).signed(version))


# Only a union needs its type. The others have defaults, which earlier files rely on.
OPTIONAL = {"type", "terms", "walls", "timed", "sampled", "sampling", "delays", "whole"}
OPTIONAL |= {"optimism", "drifts"}


def structural_edits(edit, place):
    """Changes to the description that no model survives, wherever they are made."""
    value, parent = edit.get(place), edit.get(place[:-1])
    yield lambda e: e.put(place, 1 if isinstance(value, str | bool) else "text")
    yield lambda e: e.put(place, [[value]])
    if isinstance(parent, dict) and place[-1] not in OPTIONAL:
        yield lambda e: e.get(place[:-1]).pop(place[-1])
    if isinstance(parent, dict) and place[0] != "held_out":
        yield lambda e: e.put((*place[:-1], "extra"), value)


def array_edits(array):
    yield array[None]
    yield array.astype(np.int32)
    yield array.astype(np.float16)
    yield array.astype(np.float32 if array.dtype == bool else bool)
    if array.size and array.dtype != bool:
        for bad in (NAN, INF):
            yield np.where(np.arange(array.size).reshape(array.shape) == 0, bad, array)
    if array.ndim == 2:
        yield np.pad(array, ((0, 0), (0, 1)))


@pytest.mark.parametrize("kind", ["chart", "direct", "driven"])
def test_edits_to_the_description_are_refused(originals, path, kind):
    original = Edit(originals[kind])
    places = [place for place in original.places() if place[0] not in ("settings", "curves")]
    edits = [(place, change) for place in places for change in structural_edits(original, place)]
    for index in np.random.default_rng(0).permutation(len(edits))[:60]:
        place, change = edits[index]
        change(edit := Edit(originals[kind]))
        assert is_refused(path, edit.signed()), place


@pytest.mark.parametrize("kind", ["chart", "direct", "driven"])
def test_edits_to_the_arrays_are_refused(originals, path, kind):
    original = Edit(originals[kind])
    edits = [
        (place, changed)
        for place in original.places()
        if isinstance(key := original.get(place), str)
        and key in original.arrays
        and place[0] != "trials"
        for changed in array_edits(original.arrays[key])
    ]
    for index in np.random.default_rng(0).permutation(len(edits))[:60]:
        place, changed = edits[index]
        edit = Edit(originals[kind]).put(place, changed)
        assert is_refused(path, edit.signed()), (place, changed.shape, changed.dtype)


STEPS = [0, -0.1, NAN, INF, 1e-9, 10**400]
STORED_STEPS = [np.array(step, np.float32) for step in STEPS[:-1]]
DIRECT, AUTOMATON, LATENT = (f"members.0.routes.{place}" for place in range(3))
ABSURD = {
    "state_names": [[], ["other"], ["x0", "x0"]],
    "input_names": [["u"]],
    "held_out.lost_to": [["\x1b[2J"]],
    "reach": [NAN, -1],
    "settings": [{}],
    "settings.sample_step": [*STEPS, "0.02", 1e9],
    "settings.advice": [[1]],
    "curves": [{"flow": ["text"]}],
    "members": [[]],
    "members.0.scaling.time_unit": STEPS,
    "members.0.scaling.deviation": [np.zeros(2), np.ones(3)],
    "members.0.angles.period": [np.zeros(1)],
    "members.0.routes": [[]],
    f"{AUTOMATON}.route": ["direct", "chart"],
    f"{AUTOMATON}.largest_step": STORED_STEPS,
    f"{AUTOMATON}.modes": [[]],
    f"{AUTOMATON}.modes.0.flow.type": ["kernel"],
    f"{AUTOMATON}.modes.0.flow.angles.0.column": [-1, 2],
    f"{AUTOMATON}.modes.0.flow.angles.0.ends": [np.zeros(2, np.float32)],
    f"{AUTOMATON}.levels.0.values": [np.zeros(1, np.float32)],
    f"{AUTOMATON}.modes.0.flow.terms.products": [[], [[]], [[2]], [[-1]], [[0] * 99], [[0], [1]]],
    f"{AUTOMATON}.modes.1.walls": [None, np.zeros((2, 3), np.float32)],
    f"{AUTOMATON}.sampling": [None],
    f"{AUTOMATON}.sampling.period": STORED_STEPS[:4],
    f"{AUTOMATON}.sampling.rates": [np.zeros((3, 2), np.float32)],
    f"{LATENT}.largest_step": STORED_STEPS,
    f"{LATENT}.refinements": [-1, 10**9, 2.0, True],
    f"{LATENT}.codes": [np.zeros((3, 8), np.float32)],
    f"{DIRECT}.horizon": STORED_STEPS,
    f"{DIRECT}.lags": [np.ones(1, np.float32)],
    f"{DIRECT}.recorded": [2],
    "members.0.observer.rows": [0, 1, 10**9, 10**400],
    "members.0.observer.rated": [[], [1], [0, 0]],
    "members.0.observer.spacing": STEPS,
    "members.0.observer.span": [0],
    "members.0.observer.flow_error": [NAN],
    "members.1.routes.0.largest_step": STORED_STEPS[:1],
    "members.1.observer.rows": [7],
    "memory.dt": [np.zeros(1620), np.ones(1620), np.r_[np.full(1619, 1e-20), 0], np.eye(2)[0]],
    "trials.held_out": [0, 2],
    "trials.jumps": [[], [[NAN]], [[99.0]], [[5.0, 4.0]]],
    "trials.noise": [np.ones(2)],
    "trials.runs.0.t": [np.zeros(20), np.arange(5.0)],
    "trials.runs.0.x": [np.ones((20, 2)), np.full((20, 1), NAN)],
}


@pytest.mark.parametrize("field", ABSURD)
def test_absurd_values_are_refused(originals, path, field):
    place = tuple(int(key) if key.isdigit() else key for key in field.split("."))
    for value in ABSURD[field]:
        assert is_refused(path, Edit(originals["direct"]).put(place, value).signed()), value


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("delays.rows", [10**6]),
        ("delays.rows", [1, 1]),
        ("delays.step", 1e-9),
        ("routes.0.rated", [5]),
        ("routes.0.regions", np.zeros((0, 3), np.float32)),
        ("routes.0.top_speed", np.ones(9, np.float32)),
        ("routes.0.law.effects", np.zeros((1, 9), np.float32)),
        ("routes.0.origin.misfit", np.zeros(1, np.float32)),
        ("routes.0.origin.anchors", np.zeros((0, 2), np.float32)),
    ],
)
def test_absurd_hidden_states_and_delays_are_refused(path, field, value):
    place = ("members", 0, *(int(key) if key.isdigit() else key for key in field.split(".")))
    content = (FIXTURES / "format3-hidden.chyll").read_bytes()
    assert not is_refused(path, Edit(content).signed())
    assert is_refused(path, Edit(content).put(place, value).signed())


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("text", "__import__('os')"),
        ("text", 'states = ["i", "v"]\nmodes.m = { i = 0, v = 0 }'),
        ("columns", ["v", "i"]),
        ("labels", ["one"]),
        ("rated", [0]),
        ("estimates", np.ones((2, 1))),
        ("units", np.zeros((2, 2), np.float32)),
        ("walls", np.zeros((3, 3, 40), np.float32)),
        ("bounds", np.zeros((2, 3), np.float32)),
        ("seconds", np.array(0, np.float32)),
    ],
)
def test_absurd_equations_are_refused(path, field, value):
    content = (FIXTURES / "format3-written.chyll").read_bytes()
    assert not is_refused(path, Edit(content).signed())
    assert is_refused(path, Edit(content).put(("members", 0, "routes", 0, field), value).signed())


def test_the_message_names_the_part_that_is_wrong(originals, path):
    place = ("members", 0, "routes", 0, "edges", 0, "target")
    path.write_bytes(Edit(originals["chart"]).put(place, 2).signed())
    with pytest.raises(InputError, match=r"is damaged: 'Invalid edge.*members\[0\]"):
        chyll.load(path)


@pytest.mark.parametrize("kind", ["chart", "direct", "history"])
def test_edits_to_a_file_of_format_2_never_crash_its_migration(path, kind):
    content = (FIXTURES / f"format2-{kind}.chyll").read_bytes()
    places = [place for place in Edit(content).places() if place[0] in ("predictor", "others")]
    refused = [
        is_refused(path, Edit(content).put(places[index], ["text"]).signed(2))
        for index in np.random.default_rng(0).permutation(len(places))[:30]
    ]
    assert np.mean(refused) > 0.8  # format 3 does without a few of the fields
