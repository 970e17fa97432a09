"""Which of a conversation's earlier messages a turn trusts."""

from itertools import dropwhile

from doorward.gateway.chat.messages import AssistantMessage, UserMessage
from doorward.gateway.chat.question import Question
from doorward.gateway.chat.transcript import Transcript
from doorward.gateway.chat.trusted_replies import CleanReplies


async def enter_history(
    transcript: Transcript, question: Question, clean_replies: CleanReplies
) -> None:
    """Enters what was said before in the ledger. The loop enters the results of calls."""
    ledger = transcript.ledger
    caller = transcript.caller
    # No model reads a greeting, which comes before the user's first message.
    history = list(dropwhile(lambda e: not isinstance(e, UserMessage), question.history))
    earlier_replies = [entry for entry in history if isinstance(entry, AssistantMessage)]
    replies = {reply.text for reply in earlier_replies if reply.text.strip()}
    clean = replies
    if caller.policy.expects_untrusted_text:
        claimed = replies & {reply.text for reply in earlier_replies if not reply.stored}
        untrusted = {reply.text for reply in earlier_replies if reply.untrusted}
        unknown = claimed - await clean_replies.among(caller, claimed)
        clean = replies - unknown - untrusted
        ledger.seen_untrusted |= bool(untrusted)
        for text in untrusted - claimed:
            ledger.addresses.add_stored_reply(text)
    ledger.seen_untrusted |= clean != replies
    user_texts = [entry.text for entry in history if isinstance(entry, UserMessage)]
    ledger.trust(question.text, question.instructions, *user_texts, *clean)
    ledger.trust(caller.principal.name, caller.principal.email)
