from collections.abc import Callable
from datetime import timedelta

from django.conf import settings
from django.contrib import auth, messages
from django.contrib.auth.views import redirect_to_login
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django.shortcuts import redirect
from django.urls import reverse
from django.utils.http import url_has_allowed_host_and_scheme
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_GET

from console.kit.refusal import Refusal
from console.site.sso import accounts
from console.site.sso.provider import Provider
from console.site.web import Handler

# The provider is asked only at a login, so this is how long a removed group can outlast it.
SESSION_LENGTH = timedelta(hours=12)
NEXT_PAGE = "page_after_sso"


def with_the_provider(view: Callable[[HttpRequest, Provider], HttpResponse]) -> Handler:
    @never_cache
    @require_GET
    def guarded(request: HttpRequest) -> HttpResponse:
        if settings.SSO_PROVIDER:
            return view(request, settings.SSO_PROVIDER)
        messages.error(request, "Single sign-on is not set up here.")
        return redirect("admin:login")

    return guarded


@with_the_provider
def begin(request: HttpRequest, provider: Provider) -> HttpResponse:
    from console.site.sso import protocol  # Slow to load, and most installations never need it.

    wanted = request.GET.get("next", "")
    is_ours = url_has_allowed_host_and_scheme(wanted, request.get_host(), request.is_secure())
    page = request.session[NEXT_PAGE] = wanted if is_ours else reverse("admin:index")
    try:
        callback = request.build_absolute_uri(reverse("sso_finish"))
        return protocol.redirect_to(provider, request, callback)
    except Refusal as refusal:
        return _back_to_the_login(request, refusal, page)


@with_the_provider
def finish(request: HttpRequest, provider: Provider) -> HttpResponse:
    from console.site.sso import protocol

    page = request.session.get(NEXT_PAGE, reverse("admin:index"))
    try:
        user = accounts.admit(provider, protocol.claims_from(provider, request))
    except Refusal as refusal:
        return _back_to_the_login(request, refusal, page)
    auth.login(request, user, "django.contrib.auth.backends.ModelBackend")
    request.session.set_expiry(SESSION_LENGTH)
    return HttpResponseRedirect(page)


def _back_to_the_login(request: HttpRequest, refusal: Refusal, page: str) -> HttpResponse:
    messages.error(request, str(refusal))
    return redirect_to_login(page)
