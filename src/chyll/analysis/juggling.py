"""Pictures of the juggling task, drawn without a display."""

import io
from collections.abc import Sequence

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.patches import Circle, Rectangle
from PIL import Image

from chyll.analysis.drawing import BLUE, GREY, ORANGE, TIME
from chyll.data.trajectory import Trajectory, step_inputs
from chyll.systems import juggling as task

_BALL, _PADDLE = ORANGE, BLUE
_ROWS_PER_FRAME = 2


def trials_figure(trials: Sequence[Trajectory]) -> Figure:
    """The first trial in colour, over the others in grey."""
    figure = Figure(figsize=(10, 6), layout="constrained")
    heights, commands, costs = figure.subplots(3, sharex=True, height_ratios=[2, 1, 1])
    for run in reversed(trials):
        ball, paddle = (_BALL, _PADDLE) if run is trials[0] else (GREY, GREY)
        lines = heights.plot(run.t, run.x[:, 0], ball, run.t, run.x[:, 2], paddle)
        commands.stairs(step_inputs(run)[:, 0], run.t, color=paddle, baseline=None)
        costs.semilogy(run.t, task.cost(run.x).clip(1e-5), color=ball)
    goal = heights.axhline(task.PEAK, color="black", linestyle="--", linewidth=0.8)
    labels = ["ball", "paddle", "goal"]
    figure.legend([*lines, goal], labels, loc="outside upper right", ncols=3, frameon=False)
    heights.set_title(f"Trial 1 of {len(trials)}, over the others in grey", loc="left")
    heights.set_ylabel("height (m)")
    commands.set_ylabel("command (m/s)")
    costs.set(xlabel=TIME, ylabel="cost")
    return figure


def animation(run: Trajectory) -> bytes:
    """A GIF that plays in real time."""
    figure = Figure(figsize=(3, 4), layout="constrained")
    canvas, axes = FigureCanvasAgg(figure), figure.subplots()
    axes.set(xlim=(-0.4, 0.4), ylim=(0, 1.4), xticks=[], ylabel="height (m)", aspect="equal")
    axes.axhline(task.PEAK, color="black", linestyle="--", linewidth=0.8)
    ball = Circle((0, 0), task.BALL_RADIUS, color=_BALL, animated=True)
    paddle = Rectangle((-0.15, 0), 0.3, task.PADDLE_THICKNESS, color=_PADDLE, animated=True)
    clock = axes.text(-0.37, 1.32, "", animated=True)
    moving = axes.add_patch(ball), axes.add_patch(paddle), clock
    canvas.draw()
    background = canvas.copy_from_bbox(figure.bbox)
    frames = []
    for t, x in zip(run.t[::_ROWS_PER_FRAME], run.x[::_ROWS_PER_FRAME], strict=True):
        ball.set_center((0, x[0]))
        paddle.set_y(x[2] - task.PADDLE_THICKNESS / 2)
        clock.set_text(f"{t:.1f} s")
        canvas.restore_region(background)
        for artist in moving:
            axes.draw_artist(artist)
        frames.append(Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB"))
    gif, milliseconds = io.BytesIO(), round(1000 * task.DT * _ROWS_PER_FRAME)
    frames[0].save(
        gif, "GIF", save_all=True, append_images=frames[1:], duration=milliseconds, loop=0
    )
    return gif.getvalue()
