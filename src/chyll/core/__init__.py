"""What every route builds on: the Dynamics protocol, the simulator, the filter, training."""
