import pytest

import chyll
from chyll.systems.catalogue import record


@pytest.fixture(scope="session")
def ball_data():
    return record("ball", runs=100, steps=200, seed=7)


@pytest.fixture(scope="session")
def ball_test():
    return record("ball", runs=16, steps=300, seed=8)


@pytest.fixture(scope="session")
def ball(ball_data):
    return chyll.fit(ball_data, effort="quick", verbose=False)
