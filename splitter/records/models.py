import json
from decimal import Decimal
from typing import Any

from auditlog.registry import auditlog
from django.core.exceptions import ValidationError
from django.db import models, transaction
from django.db.models.functions import Lower, Now

from console.kit import sql
from console.kit.files.cells import MISSING, PLAIN_NUMBER, Type
from console.kit.files.table import MAX_HEADING
from console.kit.files.text import fold
from console.kit.refusal import quote, unknown

BUILT_IN = {"id": Type.TEXT, "name": Type.TEXT, "locked": Type.BOOLEAN}

_LEAP_YEAR = "[0-9]{2}(0[48]|[2468][048]|[13579][26])|(0[48]|[2468][048]|[13579][26])00"
_DAY = "(0[1-9]|1[0-2])-(0[1-9]|1[0-9]|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31"
_CLOCK = r"T([01][0-9]|2[0-3]):[0-5][0-9]:[0-5][0-9](\.[0-9]{1,6})?Z"
# What a stored value must look like to take on a type, and the cast that gives it that type.
RETYPING = {
    Type.TEXT: (".*", "text"),
    Type.NUMBER: (PLAIN_NUMBER.pattern, "numeric"),
    Type.DATE: (f"((?!0000)[0-9]{{4}}-({_DAY})|({_LEAP_YEAR})-02-29)({_CLOCK})?", "text"),
    Type.BOOLEAN: ("true|false", "boolean"),
}

JSON_TYPES = {Type.NUMBER: "number", Type.BOOLEAN: "boolean"}
# As text, 125.000 may mean 125 or 125000, and only its file could tell.
IN_DOUBT = r"^-?[1-9][0-9]{0,2}\.[0-9]{3}$"


class ObjectTypeManager(models.Manager["ObjectType"]):
    def find(self, name: str) -> "ObjectType":
        if found := self.filter(name__iexact=name.strip()).first():
            return found
        raise unknown("object type", name, self.values_list("name", flat=True), "object_types")


class ObjectType(models.Model):
    name = models.CharField(max_length=100, help_text="Such as Account. An import creates it too.")

    objects = ObjectTypeManager()

    class Meta:
        ordering = ["name"]
        constraints = [
            models.UniqueConstraint(
                Lower("name"),
                name="object_type_named_once",
                violation_error_message="An object type of this name exists.",
            )
        ]

    def __str__(self) -> str:
        return self.name

    @transaction.atomic
    def delete(self, *args: Any, **kwargs: Any) -> Any:
        # An import may be adding records, which no constraint ties to their object type.
        self.lock("UPDATE")
        return super().delete(*args, **kwargs)

    def lock(self, strength: str) -> bool:
        """Locks its row until the transaction ends. Returns whether it still exists."""
        query = f"SELECT FROM records_objecttype WHERE id = %s FOR {strength}"
        return bool(sql.execute(query, [self.pk]))

    def fields(self) -> dict[str, "Attribute"]:
        """Gives the built-in fields and the attributes, by their folded names."""
        own = {name: Attribute(name=name, key=name, type=kind) for name, kind in BUILT_IN.items()}
        return own | {attribute.key: attribute for attribute in self.attributes.all()}

    def find_field(self, name: str) -> "Attribute":
        fields = self.fields()
        if fold(name) not in fields:
            raise unknown(f"{self} field", name, [field.name for field in fields.values()], "field")
        return fields[fold(name)]


class Attribute(models.Model):
    object_type = models.ForeignKey(ObjectType, models.CASCADE, related_name="attributes")
    name = models.CharField(max_length=MAX_HEADING + 10, help_text="Its heading in files.")
    key = models.TextField(editable=False, help_text="Its key in each record's attributes.")
    type = models.CharField(
        max_length=10,
        blank=True,
        choices=[(each.value, each.capitalize()) for each in Type],
        help_text="Default: as the first imported values show.",
    )
    inferred = models.BooleanField(
        default=False, editable=False, help_text="Nobody has chosen its type."
    )

    class Meta:
        ordering = ["pk"]
        constraints = [
            models.UniqueConstraint(fields=["object_type", "key"], name="attribute_named_once")
        ]

    def __str__(self) -> str:
        return self.name

    @transaction.atomic
    def save(self, *args: Any, **kwargs: Any) -> None:
        self.key = fold(self.name)
        if self._is_retyped():
            self.inferred = False
            if self.type != Type.TEXT:
                self._forget("attributes ->> %(key)s = ANY(%(missing)s)")
            sql.execute(
                f"""UPDATE records_record SET attributes = jsonb_set(attributes, ARRAY[%(key)s],
                        to_jsonb((attributes ->> %(key)s)::{RETYPING[Type(self.type)][1]}))
                    WHERE object_type_id = %(type)s
                      AND jsonb_typeof(attributes -> %(key)s) <> %(stored_as)s""",
                {**self._parameters, "stored_as": JSON_TYPES.get(Type(self.type), "string")},
            )
        super().save(*args, **kwargs)

    @transaction.atomic
    def delete(self, *args: Any, **kwargs: Any) -> Any:
        self._forget("attributes ? %(key)s")
        return super().delete(*args, **kwargs)

    def clean(self) -> None:
        key = fold(self.name)
        if self.pk and key != self.key:
            raise ValidationError({"name": "Only its spacing and capitals can be changed."})
        siblings = Attribute.objects.filter(object_type=self.object_type_id or 0).exclude(
            pk=self.pk
        )
        if not key or key in {*BUILT_IN, "objecttype"} or siblings.filter(key=key).exists():
            raise ValidationError({"name": "This name is taken."})
        if self.pk and not self.type:
            self.type = Attribute.objects.get(pk=self.pk).type
        if problem := self.retyping_problem():
            raise ValidationError({"type": problem})

    def retyping_problem(self, among: str = "true") -> str:
        """Whoever chooses a type accepts that words such as N/A become no value."""
        among += " AND value <> ALL(%(missing)s)"
        return self.obstacle(Type(self.type), among) if self._is_retyped() else ""

    def obstacle(self, kind: Type, among: str) -> str:
        """Names a record whose value would not take on a type without loss, if there is one."""
        misfits = sql.fetch(
            f"""SELECT key, value FROM records_record record,
                       CAST(attributes ->> %(key)s AS text) AS value
                WHERE object_type_id = %(type)s AND ({among})
                  AND (value !~ %(form)s OR %(to_number)s AND value ~ %(doubt)s
                       AND jsonb_typeof(attributes -> %(key)s) = 'string')
                LIMIT 1""",
            {
                **self._parameters,
                "form": f"^({RETYPING[kind][0]})$",
                "to_number": kind == Type.NUMBER,
                "doubt": IN_DOUBT,
            },
        )
        return "".join(
            f"{self} cannot become a {kind}: record {quote(record)} holds {quote(value)}."
            for record, value in misfits
        )

    @property
    def _parameters(self) -> dict[str, Any]:
        return {"key": self.key, "type": self.object_type_id, "missing": list(MISSING)}

    def _forget(self, condition: str) -> None:
        sql.execute(
            f"""UPDATE records_record SET attributes = attributes - %(key)s
                WHERE object_type_id = %(type)s AND {condition}""",
            self._parameters,
        )

    def _is_retyped(self) -> bool:
        stored = Attribute.objects.filter(pk=self.pk).exclude(type=self.type)
        return bool(self.type and self.pk) and stored.exists()


class ExactDecoder(json.JSONDecoder):
    def __init__(self, **options: Any) -> None:
        super().__init__(parse_float=Decimal, **options)


class Record(models.Model):
    # No constraint: checking it for each record would nearly double the time of an import.
    # Whoever adds records locks their object type instead, and `verify` checks.
    object_type = models.ForeignKey(
        ObjectType, models.CASCADE, related_name="records", db_index=False, db_constraint=False
    )
    # Byte order: ids are compared far more often than they are read in order.
    key = models.CharField("id", max_length=255, db_collation="C")
    name = models.TextField(blank=True, help_text="Default: none.")
    locked = models.BooleanField(
        default=False, help_text="A run leaves a locked record's assignees alone. Default: off."
    )
    attributes = models.JSONField(default=dict, decoder=ExactDecoder)

    class Meta:
        default_permissions = ["view", "change", "delete"]
        constraints = [
            models.UniqueConstraint(fields=["object_type", "key"], name="record_id_once")
        ]

    def __str__(self) -> str:
        return self.key


class StagedRow(models.Model):
    """Users insert into this table by SQL, so its name and columns are an interface."""

    serial = models.BigAutoField(primary_key=True)
    request_id = models.TextField()
    object_type = models.TextField()
    key = models.TextField("id", db_column="id")
    staged_at = models.DateTimeField("staged", db_default=Now())

    class Meta:
        db_table = "staged_row"
        default_permissions = ["view", "delete"]
        indexes = [models.Index(fields=["request_id"], name="staged_row_request")]

    def __str__(self) -> str:
        return f"{self.object_type} {self.key}"


auditlog.register(ObjectType)
auditlog.register(Attribute)
