"""The plots of a model against data. `chyll.plots` is their public face."""
