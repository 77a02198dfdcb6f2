"""The whole job of control once: collect, fit, juggle and draw."""

from pathlib import Path

from chyll.analysis.drawing import save_figure
from chyll.analysis.juggling import animation, trials_figure
from chyll.bench.juggling import Scores, run_trials, training_runs
from chyll.core.training.monitor import Monitor
from chyll.core.training.progress import Progress
from chyll.data.files import files_in, write_atomically
from chyll.model.fitting import learn
from chyll.model.options import check_effort


def run_juggle(
    folder: Path, runs: int, trials: int, seed: int, effort: str
) -> tuple[Scores, list[Path]]:
    """Returns the scores and the files written."""
    check_effort(effort)
    files = files_in(folder, "juggling.chyll", "juggling.png", "juggling.gif")
    model_file, plot_file, animation_file = files
    tell = Progress(True).tell
    tell(f"Collecting {runs} runs under random commands.")
    data = training_runs(runs, seed)
    model = learn(data, seed, effort, Monitor(Progress(True)))
    model.save(model_file)
    tell(f"Juggling, {trials} times for 10 s.")
    scores, paths = run_trials(model, range(trials))
    save_figure(trials_figure(paths), plot_file)
    write_atomically(animation_file, animation(paths[0]))
    return scores, files
