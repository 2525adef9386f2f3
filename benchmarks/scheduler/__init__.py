"""Watchbill beside huey, APScheduler and DBOS. `make bench` runs it; see docs/performance.md."""
