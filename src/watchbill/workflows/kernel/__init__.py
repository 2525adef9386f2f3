"""All that a workflow's program calls: the runtime, the transforms and the checks.

These files decide what a run means, so each workflow has a frozen copy of them, under its hash.
They import one another relatively, at the top, and otherwise only the standard library,
jsonschema and RE2. They do no I/O, and what passes between them is plain JSON.
"""
