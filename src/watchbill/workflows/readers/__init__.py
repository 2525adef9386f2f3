"""From a file to the text that a workflow sees.

That text decides which quotes are found, so these files are frozen with each workflow, like the
kernel, and import nothing else of Watchbill. The `documents` extra is imported where it is used.
"""
