"""Fitting Watchbill into a machine: a first configuration, the service, and the hosts."""
