import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from learnpolicy.recall.ranker import Ranker

# Each: a message, the fact that answers it, and two others.
SCRIPTS = {
    "English": ("Any allergies?", "The user is allergic to nuts", "The user has a cat", "The user sails"),
    "German": ("Wo wohnt die Schwester?", "Die Zwillingsschwester lebt in Ulm", "Er mag Tee", "Er hat ein Rad"),
    "no accents": ("mon cafe prefere", "Son café préféré est le moka", "Il a un chat", "Il vit à Lyon"),
    "Russian": ("Как зовут мою собаку?", "Собака пользователя - Шарик", "Он живёт в Омске", "Он любит чай"),
    "Chinese": ("我对什么过敏", "用户对花生过敏", "用户住在北京", "用户养了一只猫"),
    "one Han character": ("猫叫什么", "用户养了一只猫", "用户住在北京", "用户喜欢喝茶"),
    "Japanese": ("好きな飲み物は", "ユーザーの好きな飲み物は緑茶", "ユーザーは大阪に住む", "ユーザーは犬を飼う"),
    "Korean": ("고양이는 몇 살", "사용자의 고양이가 세 살이다", "사용자는 부산에 산다", "사용자는 차를 좋아한다"),
    "Thai": ("แมวชื่ออะไร", "ผู้ใช้มีแมวหนึ่งตัว", "ผู้ใช้อยู่กรุงเทพ", "ผู้ใช้ดื่มชา"),
    "Hindi": ("मेरी बिल्ली का नाम", "उसकी बिल्ली मोती है", "वह पुणे में रहता है", "वह चाय पीता है"),
    "Arabic": ("أين المَدْرَسَة", "يعمل في المدرسة", "يحب الشاي", "لديه قطة"),
    "full width": ("order \uff21\uff17\uff17", "The order A77 is late", "The order B12 came", "The order C30 came"),
}


@pytest.mark.parametrize("script", SCRIPTS)
def test_the_fact_that_answers_comes_first(script):
    message, *texts = SCRIPTS[script]
    assert Ranker().rank(texts, message)[0] == 0


def test_with_no_match_the_latest_come_first():
    assert Ranker().rank(["tea", "cats", "Oslo"], "?") == [2, 1, 0]


def test_the_neighbours_of_a_match_follow_it():
    texts = ["tea", "cats", "Oslo", "He went to Rome", "It rained all week", "golf", "jazz", "rye"]
    assert set(Ranker().rank(texts, "Rome")[:3]) == {2, 3, 4}


def test_a_question_after_a_long_paste_is_still_heard():
    assert Ranker().rank(["allergic to nuts", "a cat", "sails"], "lorem " * 200_000 + "Any allergies?")[0] == 0


@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(st.lists(st.lists(st.text(max_size=12), max_size=30), min_size=1, max_size=4), st.text(max_size=20))
def test_whatever_it_ranked_before_it_ranks_exactly_the_texts_given(rounds, message):
    ranker = Ranker()
    for texts in rounds:
        assert sorted(ranker.rank(texts, message)) == list(range(len(texts)))
