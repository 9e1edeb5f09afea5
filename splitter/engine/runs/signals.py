from django.dispatch import Signal

run_ended = Signal()
"""With `run`, `done` and `failed`, in the transaction that ends the run."""
