"""Plugging Watchbill into the owner's own host: its tools, its skills and the guard.

`installer` plans and makes the changes, and `health` asks each host whether the guard is live. The
modules named for hosts know where things go in each. `bridge/` runs inside DeepSeek Harness.
"""
