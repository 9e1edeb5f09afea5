import os
from importlib import import_module

from django.core.wsgi import get_wsgi_application

from console.site.web.chunked import with_lengths

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "console.site.settings")

application = with_lengths(get_wsgi_application())
# Django would load the screens during each web process's first request.
import_module("console.site.urls")
