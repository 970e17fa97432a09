import json

from doorward.gateway.chat.budget import fit, tokens


def page(count, text="roof"):
    items = [{"id": number, "text": text, "empty": None} for number in range(count)]
    return {"items": items, "total": 500, "next_cursor": "100"}


def test_a_result_that_fits_loses_only_its_nulls():
    assert json.loads(fit(page(1), 200)) == page(1) | {"items": [{"id": 0, "text": "roof"}]}


def test_a_result_too_big_says_what_it_left_out_and_drops_the_cursor_that_would_skip_it():
    result = {"leads": page(100), "few": [1, 2]}
    fitted = json.loads(text := fit(result, 300))
    kept = len(fitted["leads"]["items"])
    assert tokens(text) <= 300
    assert [item["id"] for item in fitted["leads"]["items"]] == list(range(kept))
    assert f"the last {100 - kept} of 100 in leads.items" in fitted["left_out"]
    assert (fitted["few"], fitted["leads"].keys()) == ([1, 2], {"items", "total"})
    assert result == {"leads": page(100), "few": [1, 2]}


def test_a_result_with_no_list_to_cut_is_left_out_whole():
    assert json.loads(fit(page(1, "x" * 5000), 200)).keys() == {"left_out"}
