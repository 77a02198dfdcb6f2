"""The command `chyll topology`."""

from chyll.cli import options as opt
from chyll.cli.printing import show
from chyll.cli.reading import Reading, reads_files


@reads_files
def topology(
    model: opt.ModelFile, data: opt.Data, reading: Reading, as_json: opt.Json = False
) -> None:
    """Name the shape of the latent space, and measure how well it glues the jumps."""
    import chyll

    loaded = chyll.load(model)
    found = chyll.topology(loaded, reading.read(data, inputs=loaded.input_names))
    show(found, str(found), as_json)
