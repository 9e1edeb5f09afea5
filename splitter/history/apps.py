from django.apps import AppConfig


class HistoryConfig(AppConfig):
    name = "splitter.history"
    verbose_name = "History"
    operator_permissions = ["history.waive_exception"]
