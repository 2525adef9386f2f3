"""From a file to the text that a workflow sees.

That text decides which quotes are found, so these files are frozen with each workflow, like the
kernel, and import nothing else of Watchbill. Libraries are imported where they are used.

`documents` is the way in. It picks the reader of a format, which gives a stream of `pieces`.
"""
