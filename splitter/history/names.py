from console.kit.names import Names
from splitter.history.models import Enterprise, SyncCriteria

Names("criteria", lambda: SyncCriteria.objects.values_list("name", flat=True), fields="criteria")
Names("enterprise", Enterprise.codes, fields="enterprise")
