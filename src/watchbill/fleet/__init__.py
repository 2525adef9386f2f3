"""More machines: attempts on Temporal's workers, and the way into a PostgreSQL ledger.

Only `fleet.temporal` imports temporalio, and only once it is needed.
"""
