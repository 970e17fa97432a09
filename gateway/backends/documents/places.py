"""What a user can file an upload under. It only fills a form: the gate judges the upload."""

from pydantic import BaseModel
from sqlalchemy.ext.asyncio import AsyncConnection
from sqlalchemy.orm import MANYTOONE, class_mapper

from doorward.gateway.gate.caller import Caller
from doorward.gateway.gate.masking.values import Masker
from doorward.gateway.gate.rows.hooks import RowScopes
from doorward.gateway.policy.language import tree
from doorward.tools import Library


class PlaceChoice(BaseModel):
    id: str
    name: str


class Place(BaseModel):
    argument: str
    noun: str
    only: PlaceChoice | None
    """The one row of this kind that you may read, if there is no other."""


def arguments_open_to(caller: Caller) -> list[str]:
    """Returns the arguments of `Library.add` under which a rule could let the caller file."""
    policy = caller.policy
    library = policy.library
    if library is None or library.add not in caller.admitted_tools():
        return []
    document = policy.pack.rows_by_model[library.document]
    may_create = policy.row_condition(caller.principal, "create", document)
    return [
        argument
        for argument in library.add.refs
        if tree.partial_eval(may_create, {"row": _unset_beside(library, argument)}) is not False
    ]


def _unset_beside(library: Library, argument: str) -> dict[str, None]:
    """The columns and relations that are nil in a document that is filed under this argument."""
    others = set(library.add.refs) - {argument}
    relations = [
        relation.key
        for relation in class_mapper(library.document).relationships
        if relation.direction is MANYTOONE
        and any(column.key in others for column in relation.local_columns)
    ]
    return dict.fromkeys([*others, *relations])


async def places_of(scopes: RowScopes, db: AsyncConnection, caller: Caller) -> list[Place]:
    """Leaves out a kind of which the caller can read no row."""
    library = caller.policy.library
    if library is None:
        return []
    masker = Masker(caller.policy.fields)
    places = []
    async with scopes.open(db, caller, writable=False) as scope:
        for argument in arguments_open_to(caller):
            row_type = caller.policy.pack.rows_by_model[library.add.refs[argument].model]
            assert row_type.names is not None  # noqa: S101
            rows = await scope.db.execute(row_type.names.limit(2))
            choices = [PlaceChoice(id=str(row[0]), name=masker.text(str(row[1]))) for row in rows]
            if choices:
                only = choices[0] if len(choices) == 1 else None
                places.append(Place(argument=argument, noun=row_type.noun, only=only))
    return places
