"""The workflow language and its compiler: grammar, then types, then an IR, then Python.

The compiler is general. All that it knows of any function is the signature in `catalog`.
"""
