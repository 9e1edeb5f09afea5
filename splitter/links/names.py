from console.kit.names import Names
from splitter.links.models import Link

Names("link", lambda: Link.objects.values_list("name", flat=True), fields="link")
