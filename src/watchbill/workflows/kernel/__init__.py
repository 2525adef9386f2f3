"""All that a workflow's program calls: the runtime, the transforms and the checks.

These files decide what a run means, so their bytes are part of a workflow's hash and can be copied
anywhere as they are. They import one another relatively, and otherwise only the standard library
and jsonschema. They do no I/O, and what passes between them is plain JSON.
"""
