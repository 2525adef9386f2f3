"""The records of work: live tasks, ended runs, their results and their charges."""
