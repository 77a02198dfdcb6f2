"""The FMU as a whole: a zip of its description, its sources and a library for this platform."""

from io import BytesIO
from uuid import NAMESPACE_OID, uuid5
from zipfile import ZIP_DEFLATED, ZipFile, ZipInfo

from chyll.model.export.c.source import prefix_for, render, to_c
from chyll.model.export.fmu.compiler import build, library_path
from chyll.model.export.fmu.description import description, variables_of
from chyll.model.export.layout import layout_of
from chyll.model.model import Model


def to_fmu(model: Model, stem: str, compiler: list[str]) -> bytes:
    prefix, source, layout = prefix_for(stem), to_c(model, stem), layout_of(model)
    variables, main = variables_of(model), f"{prefix}_fmu.c"
    guid = f"{{{uuid5(NAMESPACE_OID, source)}}}"
    starts = [own.start or 0.0 for own in variables]
    wrapper = render("fmu/unit.c.jinja", p=prefix, guid=guid, starts=starts, lags=layout["lags"])
    sources = {f"{prefix}.c": source, main: wrapper}
    described = description(variables, stem, prefix, guid, main, layout["sample_step"])
    files = {"modelDescription.xml": described}
    files |= {f"sources/{name}": text.encode() for name, text in sources.items()}
    files[library_path(prefix)] = build(compiler, sources, main)
    with ZipFile(content := BytesIO(), "w") as archive:
        for name, data in files.items():
            entry = ZipInfo(name)  # without a date, so that one model always gives the same file
            entry.external_attr = 0o100644 << 16
            archive.writestr(entry, data, ZIP_DEFLATED)
    return content.getvalue()
