from django.db import models


class OrderCount(models.Model):
    """What one statement added to the orders of a period. Triggers write these, and Coverage sums
    them. One counter for each month would be a row that every parallel batch waits for.
    """

    enterprise = models.TextField()
    colony = models.TextField()
    period = models.DateTimeField(
        help_text="A moment that is in the same month as the orders, in every time zone."
    )
    orders = models.BigIntegerField()
    drafts = models.BigIntegerField()
    staged = models.BigIntegerField()
    archived = models.BigIntegerField()
    indexed = models.BigIntegerField(help_text="In the built-in index, which knows no colonies.")
    is_sum = models.BooleanField(db_default=False, help_text="Whether it replaces earlier rows.")

    class Meta:
        default_permissions = []
        indexes = [
            models.Index(fields=["is_sum"], condition=models.Q(is_sum=False), name="new_count")
        ]

    def __str__(self) -> str:
        return f"{self.enterprise} at {self.period}"
