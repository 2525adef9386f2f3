"""The `watchbill` command. Each command parses, calls one operation and renders the answer.

Heavy libraries are imported inside the commands, so that `--help` and completion stay quick.
"""
