"""What a running service holds: its threads, its subprocesses, its log and its metrics."""
