import pytest

from doorward.gateway.gate import tool_schemas
from doorward.gateway.infra.errors import Refusal
from doorward.gateway.infra.strict_json import validate
from doorward.gateway.policy import Call, PolicyError
from doorward.gateway.policy.cases.defaults import principal_of
from doorward.gateway.policy.catalog.input_models import input_of
from tests.support import outside

TEXT = {"type": "string"}
ODD = ("ticket-id", "ticket_id", "from", "schema", "json", "copy", "_x", "model_config", "1a", "in")


def sent(properties, given, strict=True, **more):
    model = input_of("tool", {"type": "object", "properties": properties, **more})
    dumped = validate(model, given, strict=strict).model_dump(mode="json", exclude_none=True)
    assert validate(model, dumped).model_dump(mode="json") == dumped
    return dumped


def test_odd_names_are_taken_and_dumped_as_pinned():
    names, given = dict.fromkeys(ODD, TEXT), {name: f"a {name}" for name in ODD}
    assert sent(names, given) == given
    assert sent({"in": {"type": "object", "properties": names}}, {"in": given}) == {"in": given}
    for own_name in ("json_", "x", "other"):
        with pytest.raises(Refusal, match=f"{own_name}: unknown field"):
            sent(names, {own_name: "a"}, additionalProperties=True)


@pytest.mark.parametrize(
    ("schema", "given", "expected"),
    [
        (TEXT, {}, {}),
        (TEXT, {"a": None}, {}),
        (TEXT | {"default": "d"}, {}, {"a": "d"}),
        (TEXT | {"default": "d"}, {"a": None}, {"a": "d"}),
        (TEXT | {"default": 3}, {}, {}),
        ({"type": ["string", "null"]}, {}, {}),
        ({"type": ["string", "null"], "default": "d"}, {"a": None}, {"a": None}),
        ({"type": "number"}, {"a": 2**62 + 1}, {"a": 2**62 + 1}),
        ({"type": "integer"}, {"a": "12"}, {"a": 12}),
        ({"type": "object"}, {"a": {"b": None}}, {"a": {"b": None}}),
        (TEXT | {"pattern": r"^\p{L}+$"}, {"a": "é"}, {"a": "é"}),
    ],
)
def test_what_is_sent_is_what_was_judged(schema, given, expected):
    assert sent({"a": schema}, given, strict=False) == expected


@pytest.mark.parametrize(
    ("schema", "value"),
    [
        (TEXT | {"maxLength": 3}, "secret"),
        (TEXT | {"pattern": "^s.....$"}, "secret\n"),
        (TEXT | {"pattern": "^(?!x)s.....$"}, "secret\n"),
        (TEXT | {"pattern": "^(a+)+$"}, "a" * 5000 + "secret"),
        (TEXT | {"format": "date"}, "secret"),
        (TEXT | {"format": "date-time"}, "2026-01-01T09:00"),
        (TEXT | {"not": {"minLength": 1}}, "secret"),
        ({"enum": ["open", "closed"]}, "secret"),
        ({"type": "number"}, "nan"),
        ({"type": "integer", "multipleOf": 5}, 7),
        ({"type": "array", "items": TEXT, "uniqueItems": True}, ["secret", "secret"]),
        ({"oneOf": [{"type": "integer"}, {"type": "boolean"}]}, "secret"),
        ({"type": "object", "additionalProperties": {"type": "integer"}}, {"secret": "secret"}),
        ({"type": "object", "properties": {"b": TEXT}}, {"B": "secret"}),
        (False, "secret"),
    ],
    ids=lambda value: str(value)[:30],
)
@pytest.mark.parametrize("dialect", [{}, {"$schema": "http://json-schema.org/draft-07/schema#"}])
def test_every_constraint_is_enforced_and_no_value_is_quoted(schema, value, dialect):
    with pytest.raises(Refusal) as refused:
        sent({"a": schema}, {"a": value}, strict=False, **dialect)
    assert refused.value.message.startswith(("a:", "a.", "the arguments:"))
    assert "secret" not in refused.value.message


def test_constraints_between_arguments_are_enforced():
    with pytest.raises(Refusal, match="dependentRequired"):
        sent({"a": TEXT, "b": TEXT}, {"a": "x"}, dependentRequired={"a": ["b"]})
    assert sent({}, {"b": "x"}, allOf=[{"properties": {"b": TEXT}}]) == {"b": "x"}


def test_a_null_is_left_out_of_an_argument_that_only_a_branch_names():
    shapes = [{"properties": {name: TEXT}, "required": [name]} for name in "ab"]
    assert sent({}, {"a": "x", "b": None}, oneOf=shapes) == {"a": "x"}


@pytest.mark.parametrize(
    ("part", "cause"),
    [
        ({"items": {"$ref": "other.json"}}, "never followed"),
        ({"type": "text"}, "not JSON Schema, at properties.a.type"),
        ({"pattern": "("}, "pattern cannot be read"),
    ],
)
def test_a_schema_that_cannot_be_enforced_is_refused(part, cause):
    with pytest.raises(ValueError, match=cause):
        input_of("tool", {"properties": {"a": part}})


def test_rules_read_typed_arguments_and_the_model_reads_the_pin(tmp_path):
    person = {"type": "object", "properties": {"e-mail": TEXT}, "required": ["e-mail"]}
    arguments = {
        "from": {"anyOf": [{"enum": ["web", "mail"]}, {"type": "null"}], "default": "web"},
        "to": {"type": "array", "items": person, "default": [], "maxItems": 3},
    }
    pins = {"list_tickets": outside.pin("GET /tickets", **arguments)}
    rule = """forbid_call(_a: Principal, c: Call) if c.tool = "list_tickets" and
        c.args.from = "web" and p in c.args.to and p.e_mail = "x";"""
    policy = outside.load(outside.helpdesk(tmp_path, pins=pins, rules=rule))
    tool, actor = policy.pack.tools[0], principal_of(policy.schema, {})

    def forbids(given):
        call = Call(tool.name, dict(validate(tool.input, given)), "read", False, "api")
        return policy.forbidding(actor, call) is not None

    assert forbids({"to": [{"e-mail": "y"}, {"e-mail": "x"}]})
    assert not forbids({"to": [{"e-mail": "y"}]})
    assert not forbids({"from": None, "to": [{"e-mail": "x"}]})
    assert tool_schemas.parameters(tool) == pins[tool.name]["input_schema"]
    with pytest.raises(PolicyError, match='did you mean "web"'):
        outside.load(outside.helpdesk(tmp_path, pins=pins, rules=rule.replace("web", "webb")))
