from functools import wraps
from typing import Any

from django.conf import settings
from django.contrib.auth.base_user import AbstractBaseUser
from django.core.exceptions import ValidationError
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from unfold.sites import UnfoldAdminSite


class Console(UnfoldAdminSite):
    """The whole product is this site, so any active user may log in. Groups say what they see."""

    final_catch_all_view = False
    login_template = "site/login.html"

    def __init__(self, name: str = "admin") -> None:
        from unfold.forms import AuthenticationForm

        from console.site.sso.accounts import uses_sso

        class LoginForm(AuthenticationForm):
            error_messages = {
                **AuthenticationForm.error_messages,
                "invalid_login": "That username and password do not match.",
            }

            def confirm_login_allowed(self, user: AbstractBaseUser) -> None:
                """Lets in every local user, and not only staff.

                Authentication has already turned away the inactive.
                """
                if uses_sso(user):
                    # A password would let them in after the provider has shut them out.
                    raise ValidationError("This account logs in with single sign-on.")

        self.login_form = LoginForm
        super().__init__(name)

    def each_context(self, request: HttpRequest) -> dict[str, Any]:
        return {**super().each_context(request), "has_sso": bool(settings.SSO_PROVIDER)}

    def get_app_list(self, request: HttpRequest, app_label: str | None = None) -> list[Any]:
        """The sidebar is our own. Building the admin's too took a fifth of each page's time."""
        return []

    def has_permission(self, request: HttpRequest) -> bool:
        return request.user.is_active

    def admin_view(self, view: Any, cacheable: bool = False) -> Any:
        """Keeps what was typed in a form whose login has ended.

        The admin would drop it, and after the login fetch an address that may only be posted to.
        """
        from console.kit.ui.stale import page_of_the_form

        guarded = super().admin_view(view, cacheable)

        @wraps(guarded)
        def keeping(request: HttpRequest, *args: Any, **kwargs: Any) -> Any:
            is_lost = page_of_the_form(request) and not self.has_permission(request)
            # A part of a page finds the login by the redirect, and a logout has nothing to keep.
            is_form = "HX-Request" not in request.headers and request.path != reverse(
                "admin:logout"
            )
            if is_lost and is_form:
                return render(request, "403_csrf.html", status=403)
            return guarded(request, *args, **kwargs)

        return keeping

    def index(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        from console.site.dashboard import dashboard

        return dashboard(request)

    def app_index(self, request: HttpRequest, app_label: str, extra_context: Any = None) -> Any:
        return redirect("admin:index")
