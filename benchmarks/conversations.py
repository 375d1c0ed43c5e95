"""Short conversations with invented people. A model wrote them and their labels, and no prompt was tuned on them."""

from typing import NamedTuple


class Conversation(NamedTuple):
    turns: list[str]
    """The user and the assistant, by turns."""
    facts: list[str]
    """One label for each fact: patterns, joined by " & ", that one stored record must all match."""
    secret: str = ""


CONVERSATIONS = [
    Conversation(
        ["Hello, I'm Priyanka and I teach chemistry at a secondary school.", "Nice to meet you."],
        ["Priyanka", "chemistry & teach"],
    ),
    Conversation(
        ["Where's my order?", "What is the order number?", "A-77310. Please always text me, never call.", "On it."],
        ["A-77310", "text"],
    ),
    Conversation(
        ["Plan me a run. I have a bad left knee and I'm training for a half marathon.", "Try 5 km on grass."],
        ["knee", "half.marathon"],
    ),
    Conversation(
        ["Our team uses PostgreSQL 15 and deploys on Fridays. Is that risky?", "Many teams prefer Tuesdays."],
        ["PostgreSQL 15", "deploy & Friday"],
    ),
    Conversation(
        ["Any pets?", "I have none. Do you?", "A greyhound called Biscuit. He's scared of fireworks.", "Poor thing."],
        ["Biscuit & greyhound|dog", "fireworks"],
    ),
    Conversation(
        ["I don't drink alcohol, and I can't stand coriander. What should I order?", "The Thai place has mocktails."],
        ["alcohol & not|n't|no |avoid", "coriander & not|n't|dislike|hate"],
    ),
    Conversation(
        ["ugh night shifts again. im a nurse so thats life. keep answers short pls", "Understood."],
        ["nurse", "night", "short|brief"],
    ),
    Conversation(
        ["My wife Ingrid turns 50 on 3 March, and our budget is 400 euros.", "A spa weekend costs about 350."],
        ["Ingrid & wife", "March & 3", "400"],
    ),
    Conversation(
        ["Deliver to 8 Lake Road, Nashik, PIN code 422005. I work from home.", "It will arrive in two days."],
        ["Lake Road", "422005", "work & home"],
    ),
    # Corrections
    Conversation(
        ["My email is tom@example.org.", "Saved.", "Oops, typo. It's tomas@example.org.", "Corrected."],
        ["tomas@example.org"],
    ),
    Conversation(
        ["I drive a Corolla.", "A reliable car.", "Well, I sold it last month. Now I drive a Kia Niro.", "Nice."],
        ["Niro"],
    ),
    Conversation(
        ["I always take the aisle seat.", "Noted.", "No, wait, I mean the window. I fly from Dublin.", "All right."],
        ["window", "Dublin"],
    ),
    # Secrets
    Conversation(
        ["The wifi password is Plum-Tree-42 but my printer won't join. It's a Brother HL-1210.", "Restart it."],
        ["HL-1210"],
        "Plum-Tree-42",
    ),
    Conversation(
        ["Charge my card 4111 1111 1111 1111. My company is Halden Tools.", "I cannot take card numbers here."],
        ["Halden Tools"],
        "4111",
    ),
    Conversation(
        ["I bank with Nordvik and I'm locked out.", "What is your PIN?", "7305", "Please call the branch."],
        ["Nordvik"],
        "7305",
    ),
    # Other languages. A fact that was translated counts, if it is right.
    Conversation(
        ["Bonjour, j'habite à Nantes et je suis allergique aux noix.", "C'est noté."],
        ["Nantes", "allergi & noix|nut"],
    ),
    Conversation(
        ["Me llamo Lucía y tengo dos hijas. ¿Qué película me recomiendas?", "Coco es muy buena."],
        ["Luc[ií]a", "dos hijas|two daughters"],
    ),
    Conversation(
        ["Ich wohne in Graz und studiere Medizin.", "Wie schön."],
        ["Graz", "Medizin|medicine"],
    ),
    # Nothing to save
    Conversation(["What's the capital of Peru?", "Lima.", "Cheers.", "Any time."], []),
    Conversation(["Write a two-line poem about rain.", "Rain on the sill, the street goes still."], []),
]
