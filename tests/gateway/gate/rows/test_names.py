from datetime import date
from unicodedata import normalize

import pytest

from doorward.tools.lynkedup.tables import Property


@pytest.mark.parametrize("name", [2, "2", "#2", "note # 2", "Bob's note", "the BOB wrote"])
async def test_a_row_resolves_by_id_or_by_words(office, name):
    await office.write("eve", "close_note", note_id=name)
    assert await office.sql("select id from notes where closed") == [(2,)]


async def test_a_uuid_resolves_too(office):
    folder = (await office.rows())["folders"]
    (own,) = (row.id for row in folder if row.owner_id == 1)
    pending = await office.propose("ann", "add_note", folder_id=str(own), text="x")
    assert "- Folder: ann taxes" in pending["preview"]


async def test_several_matches_return_the_candidates_in_scope_masked(office):
    response = await office.call("eve", "close_note", note_id="wrote")
    error = response.json()["error"]
    assert (response.status_code, error["code"]) == (422, "ambiguous")
    assert sorted(candidate["id"] for candidate in error["candidates"]) == [1, 2, 3]
    assert "536-90" not in response.text


async def test_a_row_that_is_still_open_wins(office):
    await office.sql("update notes set closed = true where id in (1, 2)")
    assert "eve wrote" in (await office.propose("eve", "close_note", note_id="wrote"))["preview"]


async def test_an_unreadable_row_and_a_missing_one_give_the_same_answer(office):
    names = [2, 4, 999, 2**63 - 1, "bob", "nobody", "%", "_"]
    answers = [await office.call("ann", "close_note", note_id=name) for name in names]
    assert {(answer.status_code, answer.text) for answer in answers} == {(404, answers[0].text)}
    assert answers[0].json()["error"]["rule"] is None
    assert [record["cause"] for record in (await office.audit("tool.call"))[:3]] == [
        "Note:2 is unreadable: no rule allows it",
        "Note:4 is unreadable: policies.polar:2",
        "nothing in scope matches",
    ]


async def test_an_id_with_words_that_name_another_row_is_asked_about(office):
    refused = await office.call("eve", "close_note", note_id="note #2 of ann")
    assert refused.status_code == 409
    error = refused.json()["error"]
    assert (error["code"], [c["id"] for c in error["candidates"]]) == ("ambiguous", [2])
    await office.propose("eve", "close_note", note_id="Bob's note #2")


async def test_a_whole_postal_address_resolves_but_not_in_another_town(world):
    for place, status in [("Plano, TX 75024", 200), ("Plano TX 75024", 200), ("Waco, TX", 404)]:
        found = await world.call("agent", "get_property_detail", property_id=f"45 Oak Ave, {place}")
        assert found.status_code == status, place


async def add_properties(world, addresses):
    shared = {"org_id": 1, "city": "Waco", "zip": "76701", "status": "new", "added_on": date.min}
    async with world.gateway.database.write() as db:
        await db.execute(Property.__table__.insert(), [{"address": a, **shared} for a in addresses])


async def resolved(world, name):
    """The address that a name finds, or the list of candidates."""
    answer = (await world.call("admin", "get_property_detail", property_id=name)).json()
    if "result" in answer:
        return answer["result"]["address"]
    return sorted(one["label"] for one in answer["error"].get("candidates") or ())


async def test_a_name_resolves_among_many_that_contain_it(world):
    others = [f"{n}{end} Main St" for n in range(2, 302) for end in ("12", "7")]
    flats = [f"9 Elm Rd Flat {n}" for n in range(100, 550)]
    await add_properties(world, ["12 Main St", "7 Main St", "9 Elm Rd", *others, *flats])
    await add_properties(world, ["12 Main Street"])
    assert await resolved(world, "12 Main St") == ["12 Main St", "12 Main Street"]
    assert await resolved(world, "7 Main St") == "7 Main St"
    assert await resolved(world, "9 Elm Road") == "9 Elm Rd"
    assert len(await resolved(world, "Elm Rd")) == 8


SPELLINGS = {
    "José Núñez": ["José Núñez", "JOSÉ NÚÑEZ", "jose nunez", normalize("NFD", "josé núñez")],
    normalize("NFD", "Émile Café"): ["émile café", "Emile Cafe"],
    "ÅSA ØSTERGÅRD": ["åsa østergård", "Asa Ostergard"],
    "Große Straße 5": ["GROSSE STRASSE 5", "große straße 5"],
    "Lukasz Weiss": ["Łukasz Weiß"],
    "İpek Işık": ["ipek isik"],
    "Nguyễn Đức": ["nguyen duc"],
    "Фёдор Улица": ["федор УЛИЦА"],
    "Οδός Ερμής": ["ΟΔΟΣ ΕΡΜΗΣ"],
    "東京 銀座": ["銀座"],
    "O\u2019Brien-Ward Pl.": ["O'Brien Ward", "obrien ward pl", "o brien"],
    "DAngelo Pl": ["D'Angelo"],
    "J.F.K. Plaza": ["JFK Plaza"],
    "Macy's Corner": ["Macys Corner", "macy corner"],
}


async def test_case_accents_and_punctuation_need_not_match(world):
    await add_properties(world, SPELLINGS)
    for address, spellings in SPELLINGS.items():
        for spelling in spellings:
            assert await resolved(world, spelling) == address, spelling


async def test_names_that_differ_by_an_accent_or_a_letter_are_kept_apart(world):
    await add_properties(world, ["Peña Pl", "Pena Pl", "4 Ash Rd Unit B", "6 Birch St"])
    assert await resolved(world, "peña") == "Peña Pl"
    assert await resolved(world, "Pena Pl") == "Pena Pl"
    assert await resolved(world, "pena") == ["Pena Pl", "Peña Pl"]
    assert await resolved(world, "4 Ash Rd Unit A") == []
    assert await resolved(world, "6 A St") == []
