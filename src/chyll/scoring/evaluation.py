"""The scores of open-loop predictions, beside those of the simple rivals."""

from dataclasses import dataclass

from chyll.scoring.measures import JumpScores
from chyll.wording import table


@dataclass(frozen=True)
class Evaluation:
    """Errors over all runs, steps and columns, in the user's units.

    `per_state` and `rivals` hold mean squared errors by name. `standardised_mse` measures each
    column in its own deviations, and `lost_to` lists the rivals that do better by either MSE.
    """

    mse: float
    median_abs: float
    standardised_mse: float
    per_state: dict[str, float]
    rivals: dict[str, float]
    standardised_rivals: dict[str, float]
    lost_to: list[str]
    jumps: JumpScores
    runs: int
    horizon: float

    def __str__(self) -> str:
        runs = "1 run" if self.runs == 1 else f"{self.runs} runs"
        scores = {"chyll": (self.mse, self.standardised_mse)}
        scores |= {name: (mse, self.standardised_rivals[name]) for name, mse in self.rivals.items()}
        rows = [[k.replace("_", " "), *(f"{v:.3g}" for v in own)] for k, own in scores.items()]
        lines = [
            f"Error over {runs} of up to {self.horizon:.4g} s, open loop:",
            table([["", "MSE", "standardised"], *rows]),
        ]
        lines.append(f"Median absolute error: {self.median_abs:.3g}")
        by_state = ", ".join(f"{name!r} {mse:.3g}" for name, mse in self.per_state.items())
        lines.append(f"MSE by state: {by_state}")
        if self.jumps.time_error is not None:
            lines.append(
                f"Jumps: {self.jumps.count} recorded, {self.jumps.missed:.1%} missed, "
                f"{self.jumps.invented:.1%} invented, "
                f"mean time error {self.jumps.time_error:.2g} s"
            )
        elif self.jumps.count:
            lines.append(f"Jumps: {self.jumps.count} recorded, all missed")
        if self.lost_to:
            winners = " and ".join(f"the {name.replace('_', ' ')} rule" for name in self.lost_to)
            lines.append(
                f"The model lost to {winners}. If the columns are not a full state, fit with "
                "--history; otherwise try more runs or a thorough effort."
            )
        return "\n".join(lines)
