from random import Random

import casbin
import pytest

from doorward.gateway.policy import PolicyError
from tests.gateway.policy.conftest import admitted
from tests.gateway.policy.office import pack, worker


@pytest.mark.parametrize(
    ("grants", "problem"),
    [
        ("p, CLERK, list_doc", '1:11: no tool "list_doc"; did you mean "list_docs"?'),
        ("p, clerk, whoami", '1:4: no role "clerk"; did you mean "CLERK"?'),
        ("p, CLERK, *", '1:11: no tool "*"'),
        ("g, CLREK, BOSS", '1:4: no role "CLREK"'),
        ("g, BOSS, CLREK", '1:10: no grant or rule uses the group "CLREK"; did you mean "CLERK"?'),
        (
            "g, BOSS, Clerk\np, Clerk, whoami",
            '1:10: "Clerk" differs from another role only in case',
        ),
        ("\np, CLERK whoami", '2:1: a line is "p, ROLE, tool"'),
        ("p, CLERK, whoami, deny", "1:1: a line is"),
        ("p, , whoami", "1:1: a line is"),
        ("type,role,tool", "1:1: a line is"),
        ("g, BOSS, CLERK\ng, CLERK, BOSS", "1:1: roles inherit in a circle: BOSS, CLERK, BOSS"),
        ("g, BOSS, BOSS", "1:1: roles inherit in a circle"),
        (
            "g, BOSS, G1\n"
            + "".join(f"g, G{n}, G{n + 1}\n" for n in range(1, 10))
            + "p,G10,whoami",
            "1:1: a role can inherit through 9 links at most",
        ),
    ],
)
def test_refuses(problems, grants, problem):
    (found,) = problems("", grants=grants)
    assert found.startswith(f"policies/grants.csv:{problem}")


@pytest.mark.parametrize(
    "line",
    [
        "p,GUEST,whoami",
        "P , GUEST , whoami ",
        '"p","GUEST","whoami"',
        "p;GUEST;whoami;;",
        "p\tGUEST\twhoami",
        "p, GUEST, whoami # for now, at least",
        "p,\xa0GUEST,whoami,,",
    ],
)
def test_a_line_as_editors_and_spreadsheets_save_it(load, line):
    policy = load("", grants=f'\ufeff"# Guests, only",,\r\n,,\r\n{line}\r\n')
    assert str(admitted(policy, worker("GUEST"), "whoami").rule).endswith("csv:3")


def test_no_lines_grant_nothing(load):
    policy = load("", grants="")
    assert {admitted(policy, worker(), tool).outcome for tool in ("", *pack.tools_by_name)} == {
        "denied"
    }


@pytest.mark.parametrize(
    ("old", "new", "problem"),
    [
        ("r.tool == p.tool", "true", "14:1: only one model is supported"),
        ("&&", "||", "14:1: only one model is supported"),
        ("[matchers]", "[matchers]\nm = g(r.sub, p.sub) && r.tool == p.tool", "15:1: only one"),
        ("g = _, _", "# g = _, _", '1:1: [role_definition] with "g = _, _" is missing'),
    ],
)
def test_another_model_is_refused(problems, folder, old, new, problem):
    (found,) = problems(model=(folder / "model.conf").read_text().replace(old, new))
    assert found.startswith(f"model.conf:{problem}")


def test_the_table_is_what_casbin_enforces(load, folder):
    random, roles, answers = Random(0), [*pack.roles, "A", "B"], []
    for _ in range(60):
        lines = [f"g, {a}, {b}" for a, b in (random.sample(roles, 2) for _ in range(3))]
        lines += [f"p, {random.choice(roles)}, {tool}" for tool in [*pack.tools_by_name] * 2]
        try:
            policy = load("", grants="\n".join(lines))
        except PolicyError:
            continue
        enforcer = casbin.Enforcer(str(folder / "model.conf"), str(folder / "policies/grants.csv"))
        for role in pack.roles:
            for tool in pack.tools_by_name:
                verdict = admitted(policy, worker(role), tool)
                allowed, line = enforcer.enforce_ex(role, tool)
                assert (verdict.outcome == "allowed") == allowed
                assert not allowed or lines[verdict.rule.line - 1] == ", ".join(["p", *line])
                answers.append(allowed)
    assert min(answers.count(True), answers.count(False)) > 30


def test_an_unreadable_line_is_not_blamed_on_the_rules(problems):
    (found,) = problems(grants="CLERK, STAFF, g\np, CLERK, pay_doc\n")
    assert found.startswith("policies/grants.csv:1:1: a line is")
