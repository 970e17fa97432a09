"""One policy in four engines. Each is given its policy parsed and its requests built."""

import json
from types import SimpleNamespace

from benchmarks.processes import ROOT

_LISTING = "get_all_properties"
_MOST = 50  # Only an owner may ask that tool for more rows.


def _polar(allows):
    lines = [
        "has_role(actor: Principal, role) if role in actor.roles;",
        "forbid(actor: Principal, _action, row: Row) if row.org_id != actor.org_id;",
        f'forbid_call(actor: Principal, call: Call) if call.tool = "{_LISTING}" and '
        f'call.args.limit > {_MOST} and not has_role(actor, "OWNER");',
    ]
    for role, row_type, actions, field, value in allows:
        lines.append(
            f"allow(actor: Principal, action, {'row' if field else '_row'}: {row_type}) if "
            f'action in {json.dumps(actions)} and has_role(actor, "{role}")'
            + (f" and row.{field} = {value or 'actor.id'};" if field else ";")
        )
    return "\n".join(lines)


def _lines(job, kind):
    return [line[1:] for line in job["grants"] if line[0] == kind]


def _tools_by_role(job):
    grants = _lines(job, "p")
    return {role: [tool for to, tool in grants if to == role] for role, _ in grants}


def ours(job):
    from doorward.gateway.policy import Origins, decision
    from doorward.gateway.policy.decision_types import RequestedCall
    from doorward.gateway.policy.files.folder import POLAR, Texts, read_folder
    from doorward.gateway.policy.loading import compile_policy
    from doorward.tools.lynkedup import pack

    policy = compile_policy(Texts(read_folder(ROOT) | {POLAR: _polar(job["allows"])}), pack)

    def build(actor, call, row):
        ids = {key: actor[key] for key in ("id", "org_id")}
        roles = frozenset([actor["role"]])
        principal = pack.principal_type(**ids, name="", email="", assigned_roles=roles)
        tool = pack.tools_by_name[call["tool"]]
        arguments = tool.input.model_construct(limit=call["limit"])
        made = RequestedCall(name=tool.name, channel="chat", arguments=arguments, origins=Origins())
        return policy.with_roles(principal), made, tool.action, SimpleNamespace(**row)

    def decide(request):
        actor, call, action, row = request
        return (
            decision.decide(policy, actor, call).outcome == "allowed"
            and decision.decide_row(policy, actor, action, row.type, row).outcome == "allowed"
        )

    return decide, [build(**request) for request in job["requests"]]


def oso(job):
    from oso import Oso

    engine = Oso()
    classes = {name: type(name, (SimpleNamespace,), {}) for name in ("Principal", "Call", "Row")}
    classes |= {name: type(name, (classes["Row"],), {}) for name, _ in job["tools"].values()}
    for one in classes.values():
        engine.register_class(one)
    facts = "".join(f'granted("{role}", "{tool}");' for role, tool in _lines(job, "p"))
    engine.load_str(
        f"{_polar(job['allows'])}{facts}"
        "has_grant(actor, tool) if granted(role, tool) and role in actor.roles and cut;"
        "decide(actor, call, action, row) if has_grant(actor, call.tool) and "
        "not forbid_call(actor, call) and not forbid(actor, action, row) and "
        "allow(actor, action, row);"
    )

    def build(actor, call, row):
        made = classes["Call"](tool=call["tool"], args={"limit": call["limit"]})
        return classes["Principal"](**actor), made, call["action"], classes[row["type"]](**row)

    inputs = [build(**request) for request in job["requests"]]
    return lambda request: bool(engine.query_rule_once("decide", *request)), inputs


def pycasbin(job):
    """The rules are in the matcher, which is faster than `eval` of a rule on each line."""
    import casbin

    allows = " || ".join(
        f'(r.row.type == "{row_type}" && r.call.action in {(*actions, "")} '
        f'&& g(r.sub.role, "{role}"){f" && r.row.{field} == r.sub.id" if field else ""})'
        for role, row_type, actions, field, _ in job["allows"]
    )
    matcher = (
        "r.tool == p.tool && g(r.sub.role, p.sub) && r.row.org_id == r.sub.org_id && "
        f'(r.tool != "{_LISTING}" || r.call.limit <= {_MOST} || g(r.sub.role, "OWNER")) && '
        f"({allows})"
    )
    model = casbin.Model()
    model.load_model_from_text(
        "[request_definition]\nr = tool, sub, call, row\n[policy_definition]\np = sub, tool\n"
        "[role_definition]\ng = _, _\n[policy_effect]\ne = some(where (p.eft == allow))\n"
        f"[matchers]\nm = {matcher}"
    )
    enforcer = casbin.Enforcer(model)
    enforcer.add_policies(_lines(job, "p"))
    enforcer.add_grouping_policies(_lines(job, "g"))
    inputs = [
        (request["call"]["tool"], *(SimpleNamespace(**part) for part in request.values()))
        for request in job["requests"]
    ]
    return lambda request: enforcer.enforce(*request), inputs


def cedarpy(job):
    """A tool is an action, in the group of what it does to its row."""
    from cedarpy import Entities, PolicySet, is_authorized

    def actions(names):
        return "[" + ", ".join(f'Action::"{name}"' for name in names) + "]"

    def entity(kind, name, parent_kind="", parents=(), attrs=None):
        above = [{"type": parent_kind, "id": parent} for parent in parents]
        return {"uid": {"type": kind, "id": str(name)}, "attrs": attrs or {}, "parents": above}

    by_role = _tools_by_role(job)
    granted = " || ".join(
        f'(principal in Role::"{role}" && action in Action::"of {role}")' for role in by_role
    )
    policies = PolicySet.from_str(
        f"forbid(principal, action, resource) unless {{ {granted} }};"
        "forbid(principal, action, resource) when { resource.org_id != principal.org_id };"
        f'forbid(principal, action == Action::"{_LISTING}", resource) '
        f'when {{ context.limit > {_MOST} }} unless {{ principal in Role::"OWNER" }};'
        + "".join(
            f'permit(principal in Role::"{role}", action in {actions(does)}, resource is {kind})'
            + (f" when {{ resource.{field} == principal.id }};" if field else ";")
            for role, kind, does, field, _ in job["allows"]
        )
    )

    def build(actor, call, row):
        groups = [f"of {role}" for role, tools in by_role.items() if call["tool"] in tools]
        parts = {
            "principal": entity("User", actor["id"], "Role", actor["roles"], actor),
            "action": entity("Action", call["tool"], "Action", [call["action"], *groups]),
            "resource": entity(row["type"], row["id"], attrs=row),
        }
        request = {key: '{type}::"{id}"'.format(**part["uid"]) for key, part in parts.items()}
        request["context"] = json.dumps({"limit": call["limit"]})
        return request, policies, Entities.from_json_str(json.dumps(list(parts.values())))

    inputs = [build(**request) for request in job["requests"]]
    return lambda request: is_authorized(*request).allowed, inputs
