"""What `migrate` requires of a database that we did not create ourselves."""

from collections.abc import Sequence
from typing import Any

from django.core import checks

from console.kit import sql

FITNESS = "SELECT current_setting('server_encoding') = 'UTF8' AND lower('É') = 'é'"


@checks.register(checks.Tags.database)
def database_knows_unicode(databases: Sequence[str] | None, **kwargs: Any) -> list[checks.Error]:
    """Checks that the database handles Unicode.

    Otherwise nothing would fail at once, but rules and searches would pass over names with accents.
    """
    if not databases or sql.fetch(FITNESS)[0][0]:
        return []
    return [
        checks.Error(
            "The database must have the encoding UTF8, and a locale that knows the case of "
            "letters beyond ASCII.",
            hint="Create it with `createdb --template template0 --encoding UTF8 --locale C.UTF-8`.",
            id="site.E001",
        )
    ]
