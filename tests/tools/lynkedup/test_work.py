"""Projects, vendors and people. Expected figures are added up by hand from the demo data."""

from datetime import date, timedelta


async def test_each_trade_sees_its_own_part_of_a_project(world, listed):
    fields = "name", "open_tasks", "pending_change_orders"
    assert await listed("contractor", "get_my_projects", *fields) == [
        ("Riverside Kitchen", 4, 1),
        ("Oak Ave Gutters", 0, 0),
    ]
    tasks = await listed("contractor", "get_project_tasks", "id", project_id="Project Riverside")
    assert tasks == [11, 12, 13, 14, 8, 9, 10]
    assert await listed("contractor", "get_my_crew", "name", "open_tasks") == [("Sam Okafor", 2)]

    assert await listed("subcontractor", "get_my_tasks", "id") == [11, 12, 1, 9, 10]
    project = await world.read("subcontractor", "get_project_context", project_id="Riverside")
    assert project["address"] == "502 Bluebonnet Trl"
    assert [task["id"] for task in project["tasks"]["items"]] == [11, 12, 9, 10]
    assert await listed("customer", "get_service_history", "name") == ["Oak Ave Gutters"]


async def test_health_counts_overdue_tasks_overspending_and_lateness(world, listed):
    fields = "name", "budget_cents", "spent_cents", "budget_variance_cents", "health_score"
    assert await listed("owner", "get_project_health", *fields) == [
        # Two overdue tasks, a tenth over budget, and late.
        ("Lakeview Reroof", 2_000_000, 2_200_000, -200_000, 100 - 20 - 20 - 20),
        ("Riverside Kitchen", 3_780_000, 1_490_000, 2_290_000, 100 - 10),
        ("Oak Ave Gutters", 300_000, 280_000, 20_000, 100),
        ("Maple Flashing", 200_000, 190_000, 10_000, 100),
    ]
    fields = "milestones", "milestones_done", "next_milestone"
    kitchen = await listed("owner", "get_project_health", *fields, project_id="Riverside")
    assert kitchen == [(4, 2, "Install shingles")]


async def test_a_hidden_budget_does_not_show_through_the_health_score(new_world):
    def without_budgets(rules):
        return rules.replace(
            '"financial") if owner_in_person(actor)',
            '"financial") if owner_in_person(actor) and has_role(actor, "AUDITOR")',
        )

    world = await new_world(policy={"policies.polar": without_budgets})
    (lake,) = (await world.read("owner", "get_project_health", project_id="Lakeview"))["items"]
    assert (lake["budget_cents"], lake["budget_variance_cents"]) == (None, None)
    assert lake["health_score"] == 60


async def test_a_task_is_completed_and_reopened(world, refused, day):
    stored = "select status, cast(completed_on as text), notes from project_tasks where id = 12"
    done = {"task_id": "task #12 on Project Riverside", "status": "complete", "notes": "Nailed."}
    await world.write("contractor", "update_task_status", **done)
    assert await world.sql(stored) == [("done", day(0), "Nailed.")]
    again = {"task_id": "task 12", "status": "In Progress", "notes": "One row lifted."}
    await world.write("subcontractor", "update_task_status", **again)
    assert await world.sql(stored) == [("in_progress", None, "Nailed.\nOne row lifted.")]

    await refused(409, "contractor", "update_task_status", task_id=1, status="todo")
    await refused(404, "subcontractor", "update_task_status", task_id=13, status="done")
    await world.sql("update project_tasks set notes = :long where id = 12", long="x" * 9_999)
    assert "10,000" in await refused(409, "contractor", "update_task_status", **done)


async def test_expenditure_counts_what_was_paid_between_both_ends(world, listed, refused, day):
    first_quarter = {"start_date": "2026-01-01", "end_date": "2026-03-31"}
    abc = await world.read(
        "owner", "get_vendor_expenditure", vendor_id="vendor ABC", **first_quarter
    )
    assert (abc["total_cents"], abc["total"]) == (245_000, 1)
    fields = "name", "total_cents", "invoices"
    assert await listed("owner", "get_vendor_expenditure", *fields, period="Q1 2026") == [
        ("ABC Roofing Supply", 245_000, 2),
        ("Lone Star Metals", 172_000, 1),
    ]
    assert (await world.read("owner", "get_vendor_expenditure"))["total_cents"] == 1_867_000
    await refused(409, "owner", "get_vendor_expenditure", period="Q2 2026", **first_quarter)
    await refused(409, "owner", "get_vendor_expenditure", start_date=day(1), end_date=day(0))
    await refused(422, "owner", "get_vendor_expenditure", start_date="0001-01-01")


async def test_unpaid_invoices_come_most_overdue_first(world, listed):
    assert await listed("owner", "get_overdue_invoices", "payee", "subject", "days_overdue") == [
        ("ABC Roofing Supply", "Skylights", 12),
        ("Dana Whitfield", "Lakeview Reroof", 6),
        ("Lone Star Metals", "Panel clips", 0),
        ("Carlos Mendez", "Riverside Kitchen", 0),
    ]
    sums = await world.read("owner", "get_overdue_invoices", limit=1)
    assert (sums["overdue_invoices"], sums["overdue_cents"], sums["unpaid_cents"]) == (
        2,
        640_000,
        1_184_000,
    )
    assert await listed("contractor", "get_my_invoices", "amount_cents", "status") == [
        (460_000, "pending"),
        (65_000, "denied"),
        (1_100_000, "paid"),
        (280_000, "paid"),
    ]


async def test_a_vendor_sees_this_years_orders_and_payouts(world, today):
    def this_year(*amounts):
        days = ((d if isinstance(d, date) else today + timedelta(d), n) for d, n in amounts)
        return [100 * dollars for day, dollars in days if day.year == today.year]

    ordered = this_year((date(2026, 2, 2), 1_720), (-50, 9_500), (-12, 840), (-9, 5_300))
    paid = this_year((date(2026, 2, 27), 1_720), (-18, 9_500))
    assert await world.read("vendor2", "get_my_spend_summary") == {
        "start_date": f"{today.year}-01-01",
        "end_date": today.isoformat(),
        "orders": len(ordered),
        "ordered_cents": sum(ordered),
        "paid_cents": sum(paid),
        "awaiting_payout_cents": 84_000,
    }


async def test_documents_expire_after_their_last_day(world, listed, day):
    fields = "kind", "status", "days_left"
    assert await listed("vendor", "get_my_compliance_status", *fields) == [
        ("COI", "expiring", 12),
        ("license", "valid", 95),
        ("W9", "valid", 240),
    ]
    for document, offset in ((1, 0), (2, 30), (3, 31)):
        await world.sql(
            f"update compliance_documents set expires_on = '{day(offset)}' where id = {document}"
        )
    assert await listed("owner", "get_compliance_alerts", "vendor", *fields) == [
        ("Lone Star Metals", "COI", "expired", -9),
        ("ABC Roofing Supply", "COI", "expiring", 0),
        ("Lone Star Metals", "W9", "expiring", 25),
        ("ABC Roofing Supply", "W9", "expiring", 30),
    ]


async def test_a_delivery_is_acknowledged_once(world, listed, refused, day):
    orders = "vendor2", "get_my_orders", "description", "status", "delivered_on", "invoiced_cents"
    assert (await listed(*orders))[:2] == [
        ("Ridge caps", "open", None, 0),
        ("Panel clips", "delivered", day(-9), 84_000),
    ]
    await world.write("vendor2", "acknowledge_delivery", order_id="ridge caps")
    assert (await listed(*orders))[0] == ("Ridge caps", "delivered", day(0), 0)
    await refused(409, "vendor2", "acknowledge_delivery", order_id="ridge caps")
    await refused(409, "vendor", "acknowledge_delivery", order_id="copper valleys")


async def test_only_the_directory_reveals_and_only_when_asked(world, listed):
    profile = await world.read("owner", "get_my_profile")
    assert (profile["name"], profile["roles"]) == ("Olivia Grant", ["OWNER"])
    assert (profile["ssn"], profile["bank_account"]) == ("***-**-7301", "****7120")

    await world.sql("insert into user_roles (org_id, user_id, role) values (1, 3, 'CUSTOMER')")
    directory = "owner", "get_all_personnel", "roles", "ssn", "bank_account", "notes"
    masked = await listed(*directory, limit=100)
    assert len(masked) == 21
    assert masked[2][:3] == (["CUSTOMER", "FIELD_AGENT"], "***-**-9057", "****9841")
    assert masked[2][3].endswith("account was ****8265.")
    plain = await listed(*directory, limit=100, include_sensitive=True)
    assert plain[2][1:3] == ("634-21-9057", "305517729841")
