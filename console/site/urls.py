from django.contrib import admin
from django.urls import include, path

from console.kit.discovery import app_modules
from console.site.health import healthz
from console.site.metrics import metrics
from console.site.rest import api
from console.site.sso import views as sso

admin.autodiscover()

urlpatterns = [
    path("healthz", healthz, name="healthz"),
    path("metrics", metrics, name="metrics"),
    path("login/sso/", sso.begin, name="sso_begin"),
    path("login/sso/callback/", sso.finish, name="sso_finish"),
    path("api/", api.urls),
    *(path("", include(each)) for each in app_modules("urls") if each.__name__ != __name__),
    path("", admin.site.urls),
]
