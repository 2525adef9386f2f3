"""Driving: working through an approved runbook unattended, one fresh agent after another.

Each turn is a run of a system-owned automation. `owner` starts and stops a drive, `course` decides
what follows each turn, and `turns` carries one out. The agent reaches the runbook through the same
tools, and the same gates, as in a conversation.
"""
