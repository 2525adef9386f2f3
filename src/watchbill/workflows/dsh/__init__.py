"""The compiler's second target: a script for DeepSeek Harness's workflow engine.

`kernel/` is `workflows.kernel` in JavaScript, less the narrowings. A change to either is a change
to both, and tests/forge/test_both_targets.py holds them to the same results.
"""
