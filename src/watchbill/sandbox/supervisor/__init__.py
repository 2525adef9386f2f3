"""The supervisor of a confined command, which also applies and watches its sandbox.

It is a process of its own, started for every command. So these modules import only each other, the
plain supervisor and the cheapest parts of the standard library.
"""
