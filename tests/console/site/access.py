from tests.support.access import ADMINISTRATOR, ANYONE, USER, VIEWER, configuration, screen

ACCESS = {
    "healthz": ANYONE,
    "admin:login": ANYONE,
    "sso_begin": ANYONE,
    "sso_finish": ANYONE,
    "admin:logout": USER,
    "admin:index": USER,
    "admin:app_list": USER,
    "admin:search": USER,
    "admin:jsi18n": USER,
    "admin:password_change": USER,
    "admin:password_change_done": USER,
    "admin:view_on_site": USER,  # Only redirects, to a page with a permission of its own.
    "admin:autocomplete": VIEWER,
    "admin:auth_user_password_change": ADMINISTRATOR,
    **configuration("auth.user", view=ADMINISTRATOR),
    **configuration("auth.group", view=ADMINISTRATOR),
    **screen("auditlog.logentry", view=ADMINISTRATOR),
    "metrics": VIEWER,
    "api:api-root": ANYONE,  # Always “not found”.
    "api:openapi-json": USER,
    "api:openapi-view": USER,
}
