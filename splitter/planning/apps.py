from django.apps import AppConfig


class PlanningConfig(AppConfig):
    name = "splitter.planning"
