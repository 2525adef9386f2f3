"""A package's command, its MCP tool, and its plugins.

These files are frozen with each candidate and copied into its wheel, where they run. They import
one another relatively, and of Watchbill only `workflows.hosting`.
"""
