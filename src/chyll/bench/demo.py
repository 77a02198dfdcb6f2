"""The whole job once, on a bouncing ball."""

from pathlib import Path

from chyll.analysis.drawing import save_figure
from chyll.analysis.overview import overview
from chyll.core.training.monitor import Monitor
from chyll.core.training.progress import Progress
from chyll.data.files import files_in
from chyll.model.fitting import learn
from chyll.model.model import Model, evaluate
from chyll.scoring.evaluation import Evaluation
from chyll.systems.catalogue import record


def run_demo(folder: Path, seed: int, effort: str) -> tuple[Model, Evaluation, list[Path]]:
    """Train on 2 s runs and score on new 5 s runs. The files are those that were written."""
    model_file, picture_file = files = files_in(folder, "ball.chyll", "ball.png")
    data = record("ball", runs=800, steps=200, seed=seed)
    model = learn(data, seed, effort, Monitor(Progress(True)))
    model.save(model_file)
    test = record("ball", runs=200, steps=500, seed=seed + 1)
    save_figure(overview(model, test.runs[:60], ["height (m)", "velocity (m/s)"]), picture_file)
    return model, evaluate(model, test), files
