from django.apps import AppConfig


class StatementConfig(AppConfig):
    name = "splitter.statement"
    verbose_name = "SQL jobs"
    operator_permissions = ["statement.test_source"]
