"""The scores of open-loop predictions, beside those of the simple rivals."""

from dataclasses import dataclass

from chyll.scoring.measures import JumpScores
from chyll.wording import table

RIVALS = {
    "mean": "always guessing the mean",
    "nearest_increment": "repeating the step of the nearest training state",
    "last_value": "holding the last value",
    "linear": "a linear state-space model",
}

_TRIVIAL = ("mean", "last_value")
_ROUNDING = 1e-8  # a standardised MSE
_PRECISE = 1e-4  # another: 1% of a deviation


@dataclass(frozen=True)
class Evaluation:
    """Errors over all runs, steps and columns, in the user's units.

    `per_state` and `rivals` hold mean squared errors by name. `standardised_mse` measures each
    column in its own deviations, and `lost_to` lists the rivals that the model `loses_to`.
    If runs were cut into pieces, `whole` has the scores on them uncut.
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
    whole: "Evaluation | None" = None

    def beats(self, rival: str) -> bool:
        """By more than luck would, and by the plain MSE too."""
        clearly = self.standardised_mse < self._tie * self.standardised_rivals[rival]
        return clearly and self.mse < self.rivals[rival]

    def loses_to(self, rival: str) -> bool:
        """A tie is a loss against a trivial rival, but not against the linear model."""
        own, other = self.standardised_mse, self.standardised_rivals[rival]
        if rival == "linear":
            return other + _PRECISE < self._tie * own
        better = self.rivals[rival] < self.mse or other < own
        return (better and own >= _ROUNDING) or rival in self.no_better_than

    @property
    def no_better_than(self) -> list[str]:
        """The trivial rivals that do about as well, or better. Any makes the model no good."""
        own, others = self.standardised_mse, self.standardised_rivals
        rivals = (name for name in _TRIVIAL if name in others)
        return [name for name in rivals if not own < max(self._tie * others[name], _ROUNDING)]

    @property
    def _tie(self) -> float:
        return clear_share(self.runs)

    @property
    def finding(self) -> str:
        """What is wrong with the model, if anything."""
        if trivial := self.no_better_than:
            rivals = " or ".join(RIVALS[name] for name in trivial)
            return f"The model is no good on these runs: it does not clearly beat {rivals}."
        winners = " and ".join(f"the {rival_name(name)}" for name in self.lost_to)
        return f"The model lost to {winners}." if winners else ""

    @property
    def advice(self) -> str:
        if self.no_better_than:
            return (
                "Record whatever drives the system, and name it with --inputs. If the columns are "
                "not a full state, fit with --history, or with a longer one. If they are noise or "
                "a random walk, which `chyll inspect` tells, no model will do better. If these "
                "runs are chaotic or hardly move, test on shorter or livelier ones."
            )
        return (
            "If the columns are not a full state, fit with --history, or with a longer one; "
            "otherwise try more runs or a thorough effort."
        ) * bool(self.lost_to)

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
        if whole := self.whole:
            name = min(whole.rivals, key=whole.standardised_rivals.__getitem__)
            lines.append(
                f"Over whole runs of up to {whole.horizon:.4g} s: MSE {whole.mse:.3g}, against "
                f"{whole.rivals[name]:.3g} for the {rival_name(name)}"
            )
        if self.finding:
            lines.append(f"{self.finding} {self.advice}")
        elif whole and whole.lost_to:
            lines.append(
                "Long forecasts are poor: over whole runs, a rival does as well or better."
            )
        return "\n".join(lines)


def clear_share(runs: int) -> float:
    """Of two MSEs, the lower must be under this share of the other. Few runs prove little."""
    return 0.9 / (1 + max(runs, 1) ** -0.5)


def rival_name(name: str) -> str:
    return "linear model" if name == "linear" else f"{name.replace('_', ' ')} rule"
