"""What a user is told about a model that has just been fitted."""

from chyll.model.model import Model

ROUTES = {
    "chart": "the learned flow, guards and resets",
    "latent": "the latent flow",
    "direct": "a direct fit of the expected path, which blurs jumps of uncertain timing",
}


def summary(model: Model) -> str:
    settings, count = model._settings, 1 + len(model._others)
    lines = [
        f"Fitted to {settings['rows']} rows with {settings['jumps']} jumps.",
        f"Predictions follow {ROUTES[model._predictor.route]}.",
        *([f"They are the best of {count} members'."] if count > 1 else []),
        f"On held-out data:\n{model.held_out}",
    ]
    return "\n".join(lines + settings["advice"])
