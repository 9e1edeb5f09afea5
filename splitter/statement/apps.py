from django.apps import AppConfig


class StatementConfig(AppConfig):
    name = "splitter.statement"
