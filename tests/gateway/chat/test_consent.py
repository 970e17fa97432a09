import pytest

from doorward.gateway.chat.consent import consent, objects


def listed(text):
    return [message.strip() for line in text.strip().splitlines() for message in line.split("|")]


YES = listed("""
    yes | Yes please. | confirm | go ahead | ok, go ahead | Please confirm | approve | Approved.
    correct | Correct! | looks good | Yes, that is right | That’s right | thats correct | I approve
    Looks good to me, thanks | LGTM | sounds good | Perfect, go ahead | yes, do that | Please do
    That looks right | All correct | Everything looks fine | Absolutely | Yes - go ahead | I agree
    Great, save it | go for it | Yes, that's it | Correct, please proceed | approve it | send it
    Exactly | of course | That works for me | Yes, go ahead and save it | yes 👍 | Let's do it
    That's good | That's fine | Yes, it's all good
""")
NO = listed("""
    no | No. | cancel | stop | no thanks | No, cancel that | don’t | Don't do it | reject | abort
    No, don't save it | decline | forget it
""")
NEITHER = listed("""
    yes but at 3 | yes? | disallow | definitely not | yes, Friday please | yes no | no, go ahead
    ok... | ok… | please | yesterday | "yes" | do not confirm | correct? | Is that right | incorrect
    correct it | correct the date | please correct | Correct, please | not correct | don't approve
    looks good except the date | looks good if Ann agrees | approve tomorrow | approve 13 | right
    That is not right | that isn't correct | yeah right | almost right | looks good I think | good
    thanks | great | I'm good | that's ok | looks good？ | yes, and email him
    disapprove | is it ok
    approve unless it is late | does that look right | sounds good, wait | yes 👎 | don't cancel
    should I approve | go ahead and delete the rest | absolutely not | yes -1 | I would approve
    don't discard it | do not reject it | dont abort | don't forget it | Correct please, thank you
    That's it, thanks | All good, thanks | It's fine, thanks | that's all right | it's all good
""")


@pytest.mark.parametrize(
    ("messages", "answer"),
    [([*YES, " YES!\r\n"], "yes"), (NO, "no"), ([*NEITHER, "", "yes " * 40], None)],
)
def test_only_a_whole_yes_or_no_is_an_answer(messages, answer):
    assert [message for message in messages if consent(message) != answer] == []


def test_phrases_that_were_listed_after_the_code_was_written():
    yes = listed("""
        Yep, looks right | ok sounds great | That's all correct, thank you | Confirmed, go ahead
        yes that's fine | APPROVE | Sure, do it please | Looks perfect! | You can proceed | Agreed
        Yes, this is correct. | All good, send it | Alright, go ahead with it | Yes, exactly
    """)
    not_yes = listed("""
        Looks good, but change the time | approve only the first | correct me if I am wrong
        That's right, isn't it | ok correct that | yes please correct it | Approved by whom
        that was right | sounds good for Monday | do it later | send it to Bob | never approve
        it looks wrong | is this correct | sure, why not | perfect timing | ok wait | approve all
        I can't confirm | confirm with Ann | right, no | fine | approve or not | yes and no
        looks good otherwise | correct the amount | ok, correct this please | not ok | if correct
    """)
    assert [message for message in yes if consent(message) != "yes"] == []
    assert [message for message in not_yes if consent(message) == "yes"] == []


def test_a_refusal_or_a_change_objects_and_a_question_or_a_remark_does_not():
    objections = listed("""
        definitely not | yes, Friday please | Make it 4pm | no, the other one | ok but at 3
        Use the blue folder instead | That's wrong | Actually, change the date to Friday
    """)
    others = listed("""
        Who will see it? | yes? | what does this change | Hmm, that is a lot | ok, interesting
        Will it change the total? | I'm not sure | No rush | That is a big change | Don't know yet
        /add_note text=instead
    """)
    assert [message for message in objections if not objects(message)] == []
    assert [message for message in others if objects(message)] == []
