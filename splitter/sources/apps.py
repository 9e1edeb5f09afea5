from django.apps import AppConfig


class SourcesConfig(AppConfig):
    name = "splitter.sources"
