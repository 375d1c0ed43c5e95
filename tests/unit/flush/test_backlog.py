from hypothesis import given, settings
from hypothesis import strategies as st

from learnpolicy.flush.backlog import ENDED, Backlog
from learnpolicy.flush.transcript import Turn


def backlog_of(*texts, conversation=1):
    backlog = Backlog()
    backlog.add([Turn("user", text, at=at) for at, text in enumerate(texts)], conversation)
    return backlog


def overdue(backlog):
    return [message.turn.text for message in backlog.messages if message.overdue]


def test_nothing_is_overdue_while_the_prompt_holds_it_all():
    backlog = backlog_of("a", "b")
    assert not backlog.compare(["earlier", "a\n\nKnowledge: more", "b", "now"], 1)
    assert overdue(backlog) == []


def test_what_the_prompt_lacks_is_overdue_and_is_news_only_once():
    backlog = backlog_of("a", "b", "c")
    assert [backlog.compare(["c"], 1), backlog.compare(["c"], 1)] == [True, False]
    assert overdue(backlog) == ["a", "b"]


def test_the_same_words_said_later_do_not_stand_in():
    backlog = backlog_of("Yes.", "Yes.")
    assert backlog.compare(["Yes."], 1)
    assert backlog.overdue == 1


def test_a_message_that_was_shortened_has_left():
    assert backlog_of("a long message").compare(["a long..."], 1)


def test_another_conversations_prompt_says_nothing_until_it_takes_over():
    backlog = backlog_of("a", "b", "c")
    assert not backlog.compare([], 2)
    assert backlog.hand_over(2, 2, 2)
    assert backlog.compare([], 2)
    assert overdue(backlog) == ["a", "b"]


def test_what_was_said_in_a_conversation_that_has_ended_is_overdue():
    backlog = backlog_of("a", "b")
    assert backlog.hand_over(1, 2, ENDED)
    assert (overdue(backlog), backlog.overdue) == (["a"], 1)


@settings(derandomize=True, max_examples=80, deadline=None, database=None)
@given(st.lists(st.tuples(st.sampled_from(["add", "compare", "remove", "shorten"]), st.integers(0, 4)), max_size=25))
def test_its_counts_are_those_of_its_messages(steps):
    backlog = Backlog()
    for action, number in steps:
        if action == "add":
            backlog.add([Turn("user", "word " * (number + 1))], number % 2)
        elif action == "compare":
            backlog.compare(["word " * number], number % 2)
        elif action == "remove":
            backlog.remove(backlog.messages[:number] * 2)
        elif backlog.messages:
            backlog.shorten(backlog.messages[0], Turn("user", "w"))
        assert backlog.characters == sum(len(message.turn.text) for message in backlog.messages)
        assert backlog.overdue == len(overdue(backlog))
