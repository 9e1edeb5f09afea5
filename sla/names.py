from console.kit.names import Names
from sla.models import ServiceLevel

Names(
    "service level",
    lambda: ServiceLevel.objects.values_list("name", flat=True),
    fields="service_level",
)
