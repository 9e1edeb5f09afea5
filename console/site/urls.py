from django.contrib import admin
from django.urls import include, path

from console.kit.discovery import app_modules
from console.site.health import healthz

urlpatterns = [
    path("healthz", healthz, name="healthz"),
    *(path("", include(each)) for each in app_modules("urls") if each.__name__ != __name__),
    path("", admin.site.urls),
]
