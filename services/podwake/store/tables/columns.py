"""The metadata, and the kinds of column that the tables share."""

from typing import Any

from sqlalchemy import (
    Column,
    DateTime,
    MetaData,
    SmallInteger,
    Text,
)
from sqlalchemy.dialects.postgresql import JSONB

metadata = MetaData(naming_convention={"ix": "%(table_name)s_by_%(column_0_N_name)s"})

TIME = DateTime(timezone=True)
JSON = JSONB(none_as_null=True)
NAME = Text(collation="C")


def key(name: str, kind: Any = NAME) -> Column[Any]:
    return Column(name, kind, primary_key=True, autoincrement=False)


def required(name: str, kind: Any = NAME) -> Column[Any]:
    return Column(name, kind, nullable=False)


def optional(name: str, kind: Any = NAME) -> Column[Any]:
    return Column(name, kind, nullable=True)


def partition() -> Column[Any]:
    return required("partition", SmallInteger)


def named() -> tuple[Column[Any], ...]:
    return required("namespace"), required("name")
