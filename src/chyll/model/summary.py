"""What a user is told about a model that has just been fitted."""

from chyll.model.model import Model, parts_of

ROUTES = {
    "automaton": "the automaton: the learned flow, guards and resets",
    "latent": "the latent flow",
    "direct": "a direct fit of the expected path, which blurs jumps of uncertain timing",
}


def summary(model: Model) -> str:
    settings, count = parts_of(model).settings, len(parts_of(model).members)
    lines = [
        f"Fitted to {settings['rows']} rows with {settings['jumps']} jumps.",
        f"Predictions follow {ROUTES[model.route]}.",
        *([f"They are the best of {count} members'."] if count > 1 else []),
        f"On held-out data:\n{model.held_out}",
    ]
    return "\n".join(lines + settings["advice"])
