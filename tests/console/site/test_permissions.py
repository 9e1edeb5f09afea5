"""Walks every URL as each role. A new one fails here until its area's `access.py` states it."""

import logging
from importlib import import_module

import pytest
from django.contrib.auth.models import User
from django.test import Client
from django.urls import URLResolver, get_resolver, reverse

from console.kit.models import Token
from tests.support import access
from tests.support.cluster import ROOT

ACCESS = {
    name: least
    for path in (ROOT / "tests").rglob("access.py")
    for module in [import_module(".".join(path.relative_to(ROOT).with_suffix("").parts))]
    for name, least in getattr(module, "ACCESS", {}).items()
}
ARGUMENTS = {"app_label": "engine", "name": "records"}
QUERY = "?app_label=assignment&model_name=candidate&field_name=person"


def patterns(resolver, prefix=""):
    for each in resolver.url_patterns:
        if isinstance(each, URLResolver):
            yield from patterns(each, prefix + (f"{each.namespace}:" if each.namespace else ""))
        elif each.name:
            yield prefix + each.name, each
        else:
            # The admin's own redirect from an object's short address to its form.
            assert str(each.pattern) == "<path:object_id>/", f"{each} needs a name."


def test_every_url_has_a_stated_permission():
    assert {name for name, _ in patterns(get_resolver())} == ACCESS.keys()


@pytest.mark.long
@pytest.mark.parametrize("role", ["ANYONE", "USER", "VIEWER", "OPERATOR", "ADMINISTRATOR"])
def test_each_role_reaches_just_what_is_stated(role, user_in, caplog):
    caplog.set_level(logging.ERROR)
    if role == "USER":
        user = User.objects.create_user("in no group")
    else:
        user = role != "ANYONE" and user_in(role.capitalize())
    token = {"Authorization": f"Bearer {Token.objects.issue(user, role)}"} if user else {}
    browser, program = Client(), Client(headers=token)
    wrong = []
    for name, pattern in patterns(get_resolver()):
        arguments = {each: ARGUMENTS.get(each, 987654) for each in pattern.pattern.regex.groupindex}
        url = reverse(name, kwargs=arguments) + QUERY * (name == "admin:autocomplete")
        stated = ACCESS[name] if isinstance(ACCESS[name], tuple) else [ACCESS[name]] * 2
        for method in ["get", "post", *["put", "patch", "delete"] * name.startswith("api:")]:
            least = stated[method != "get"]
            client = program if name.startswith(("api:", "metrics")) else browser
            if user and "_auth_user_id" not in client.session:
                client.force_login(user, "django.contrib.auth.backends.ModelBackend")
            response = getattr(client, method)(url, follow=True)
            to_login = any("/login/?next=" in each for each, _ in response.redirect_chain)
            refused = response.status_code in (401, 403) or to_login
            if response.status_code != 405 and refused != (getattr(access, role) < least):
                wrong.append(f"{method} {url}: {response.status_code}")
    assert wrong == []
