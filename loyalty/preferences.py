from typing import Any

from django import forms

from console.kit.config.system_preference import Preference
from loyalty.rules.batching import Batching

CONTINUOUS = -1


class PassesField(forms.IntegerField):
    def validate(self, value: Any) -> None:
        super().validate(value)
        if value == 0:
            raise forms.ValidationError("Enter 1 or more, or -1 for continuous.")


class PercentField(forms.FloatField):
    def clean(self, value: Any) -> float | None:
        if (percent := super().clean(value)) is None:
            return None
        if not 0 < percent < 100:
            raise forms.ValidationError("Enter a number above 0 and below 100.")
        return int(percent) if percent.is_integer() else percent


PASSES = Preference(
    "LOYEngineNumberOfRuns",
    "Loyalty",
    PassesField(min_value=CONTINUOUS, max_value=10_000),
    default=1,
    help="The most passes over pending transactions that a run of the engine makes. With -1 the "
    "engine is continuous: a pass starts by itself whenever work is pending.",
)
BATCH_SIZE: Preference[int | None] = Preference(
    "LOYPointBlockBatchSize",
    "Loyalty",
    forms.IntegerField(min_value=1, max_value=10**9),
    default=None,
    help="Each process adds its awards to a point block after this many. While it is undefined, "
    "every accrual updates its block.",
    adviser="loyalty_batching",
)
BATCH_PERCENT: Preference[float | None] = Preference(
    "LOYPointBlockBatchPercent",
    "Loyalty",
    PercentField(),
    default=None,
    help="An award that would leave less than this share of its block is not batched. Above 0 "
    "and below 100. It has no effect without a batch size.",
    adviser="loyalty_batching",
)
CREATE_EXPIRY_JOB = Preference(
    "LOYCreateExpiryJob",
    "Loyalty",
    forms.BooleanField(required=False),
    default=True,
    help="Whether the first program brings a daily job that expires points. Deleting that job "
    "sets it to false, so that a dumped configuration does not bring the job back.",
)


def batching() -> Batching:
    return Batching(BATCH_SIZE.get(), BATCH_PERCENT.get())
