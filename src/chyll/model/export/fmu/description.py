"""The FMU's variables, and the modelDescription.xml that lists them."""

from collections.abc import Sequence
from importlib.metadata import version
from itertools import product
from typing import NamedTuple
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from chyll.model.export.c.names import distinct, visible
from chyll.model.export.layout import layout_of
from chyll.model.model import Model, parts_of

_SAMPLES = 100  # in the run that a tool offers at first


class Variable(NamedTuple):
    name: str
    causality: str
    start: float | None
    description: str


def variables_of(model: Model) -> list[Variable]:
    """By value reference: outputs, inputs, the start, and any changes. Values begin as means."""
    layout, scaling = layout_of(model), parts_of(model).predictor.scaling
    states = layout["state_names"]
    found = [Variable(name, "output", None, "A state") for name in states]
    for name, mean in zip(model.input_names, scaling.input_mean.tolist(), strict=True):
        found.append(Variable(name, "input", mean, "It holds over a communication step"))
    for name, mean in zip(states, scaling.mean.tolist(), strict=True):
        found.append(Variable(f"{name}_start", "parameter", mean, "The state at the start"))
    for (index, lag), name in product(enumerate(layout["lags"], 1), model.state_names):
        meaning = f"The column {lag} s before the start, less its value at the start"
        found.append(Variable(f"{name}_change_{index}", "parameter", 0.0, meaning))
    names = distinct(visible(own.name) or "_" for own in found)
    return [own._replace(name=name) for own, name in zip(found, names, strict=True)]


def description(
    variables: Sequence[Variable], name: str, identifier: str, guid: str, source: str, step: float
) -> bytes:
    root = Element("fmiModelDescription", fmiVersion="2.0", modelName=visible(name), guid=guid)
    root.attrib |= {"generationTool": f"chyll {version('chyll')}"}
    root.attrib |= {"variableNamingConvention": "flat"}
    abilities = "canHandleVariableCommunicationStepSize", "canNotUseMemoryManagementFunctions"
    flags = dict.fromkeys((*abilities, "canGetAndSetFMUstate", "canSerializeFMUstate"), "true")
    unit = SubElement(root, "CoSimulation", flags, modelIdentifier=identifier)
    SubElement(SubElement(unit, "SourceFiles"), "File", name=source)
    times = {"startTime": 0, "stopTime": _SAMPLES * step, "stepSize": step}
    SubElement(root, "DefaultExperiment", {key: f"{time:.12g}" for key, time in times.items()})

    listed = SubElement(root, "ModelVariables")
    for reference, own in enumerate(variables):
        facts = {"name": own.name, "valueReference": str(reference), "causality": own.causality}
        facts["variability"] = "fixed" if own.causality == "parameter" else "continuous"
        entry = SubElement(listed, "ScalarVariable", facts, description=own.description)
        SubElement(entry, "Real", {} if own.start is None else {"start": repr(own.start)})

    # No output depends at once on an input, so a loop around the unit is not algebraic.
    structure = SubElement(root, "ModelStructure")
    outputs, initial = (SubElement(structure, tag) for tag in ("Outputs", "InitialUnknowns"))
    states, starts = (
        [str(index) for index, own in enumerate(variables, 1) if own.causality == causality]
        for causality in ("output", "parameter")
    )
    for state, start in zip(states, starts, strict=False):
        SubElement(outputs, "Unknown", index=state, dependencies="")
        SubElement(initial, "Unknown", index=state, dependencies=start)
    indent(root)
    return tostring(root, "UTF-8", xml_declaration=True)
