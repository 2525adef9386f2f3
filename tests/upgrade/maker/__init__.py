"""Makes a stored home with the Watchbill that is installed beside the Python that runs this.

    RELEASE/.venv/bin/python -m tests.upgrade.maker NAME

Run it from the root of this repository. It writes `tests/upgrade/homes/NAME/`, where the tests find
it. Add a home at each release, and never make an old one again with newer code.
"""
