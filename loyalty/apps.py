from django.apps import AppConfig


class LoyaltyConfig(AppConfig):
    name = "loyalty"
    operator_permissions = ["loyalty.add_transaction", "loyalty.retry_transaction"]
