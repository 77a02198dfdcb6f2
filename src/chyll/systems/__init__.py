"""Event-based simulators of hybrid systems. The learner never imports them."""
