"""Keeps a user's account in step with what the provider says at each login."""

import logging
import re
import unicodedata
from datetime import timedelta
from itertools import count
from typing import Any

from django.conf import settings
from django.contrib.auth.models import Group, User
from django.core.exceptions import PermissionDenied
from django.db import transaction
from django.utils import timezone

from console.kit import sql
from console.kit.audit import act_in_the_name_of
from console.kit.refusal import Refusal, quote, unknown
from console.site.models import Identity
from console.site.sso.provider import Provider
from splitter.engine.routines.usernames import is_referred_to

log = logging.getLogger(__name__)

Claims = dict[str, Any]
PROFILE = {"first_name": "given_name", "last_name": "family_name", "email": "email"}
LONGEST = 140
# The provider is asked only at a login, and someone who has left never logs in again.
TOKENS_OUTLAST_A_LOGIN = timedelta(days=30)


def uses_sso(user: object) -> bool:
    """Once single sign-on is switched off, its accounts are local ones without a password."""
    return bool(settings.SSO_PROVIDER) and hasattr(user, "identity")


def require_recent_login(user: User) -> None:
    """Refuses the API tokens of someone for whom the provider has not vouched lately."""
    last_login = user.last_login or user.date_joined
    if timezone.now() - last_login > TOKENS_OUTLAST_A_LOGIN and uses_sso(user):
        raise PermissionDenied(
            f"{user} has not logged in through single sign-on for {TOKENS_OUTLAST_A_LOGIN.days} "
            "days. Their tokens work again once they do."
        )


def admit(provider: Provider, claims: Claims) -> User:
    """Finds or makes the account. One that is refused has still lost the groups that it had."""
    theirs = claims.get(provider.groups_claim)
    names = provider.our_groups(theirs if isinstance(theirs, list) else [theirs])
    groups = list(Group.objects.filter(name__in=names))
    missing = sorted(names - {group.name for group in groups})
    act_in_the_name_of("Single sign-on")
    with transaction.atomic():
        sql.lock("single sign-on")  # Two first logins must not take one name or subject.
        known = User.objects.filter(identity__issuer=claims["iss"], identity__subject=claims["sub"])
        user = known.first()
        if user is None and groups and not missing:
            user = User.objects.create_user(_free_username(claims))
            Identity.objects.create(user=user, issuer=claims["iss"], subject=claims["sub"])
        if user:
            _update(user, claims, groups)
    if missing:
        problem = unknown("group", missing[0], Group.objects.values_list("name", flat=True))
        raise Refusal(f"LOADSPLITTER_OIDC_GROUPS is wrong. {problem}")
    if not (user and groups):
        log.warning(
            "No group of %r is mapped. %s: %r", claims["sub"], provider.groups_claim, theirs
        )
        raise Refusal("You are in no group that may use Loadsplitter. Ask an administrator.")
    if not user.is_active:
        raise Refusal(f"The account {quote(user)} has been deactivated here.")
    return user


def _update(user: User, claims: Claims, groups: list[Group]) -> None:
    for field, claim in PROFILE.items():
        setattr(user, field, _text(claims, claim))
    user.is_superuser = False
    if not groups:
        user.set_unusable_password()  # A new one each time, which ends the user's sessions.
    user.save()
    user.groups.set(groups)


def _free_username(claims: Claims) -> str:
    """Chooses the name once. Schedules and the audit log know a user by it."""
    given = _text(claims, "preferred_username") or _text(claims, "email") or _text(claims, "sub")
    wanted = re.sub(r"[^\w.@+-]+", "-", unicodedata.normalize("NFKC", given))[:LONGEST] or "user"
    name, numbers = wanted, count(2)
    while User.objects.filter(username__iexact=name).exists() or is_referred_to(name):
        name = f"{wanted}-{next(numbers)}"
    return name


def _text(claims: Claims, name: str) -> str:
    value = claims.get(name)
    return sql.storable(value, LONGEST) if isinstance(value, str) else ""
