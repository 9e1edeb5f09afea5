from django.apps import AppConfig


class RecordsConfig(AppConfig):
    name = "splitter.records"
    verbose_name = "Data"
    operator_permissions = ["records.change_record"]
