"""Each is sent in the transaction that makes the change, so a receiver's Refusal prevents it."""

from django.dispatch import Signal

run_started = Signal()
"""With `run`."""
run_reopened = Signal()
"""At a resume or a retry, with `run` and `confirmed`. A receiver may raise Unconfirmed."""
run_ended = Signal()
"""With `run`, `done` and `failed`."""
