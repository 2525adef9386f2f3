"""An agent reaches only what it was given.

`planning.plan` works out a `Reach` once for a run. `session.Sandbox` runs commands within it, on
whichever back end has passed the self-test, and the file tools obey the same `Reach`.
"""
