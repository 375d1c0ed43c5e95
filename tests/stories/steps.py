"""The steps of the main job that are the same with and without a cluster.

`volume` is the agent's working directory, with the methods `files`, `json` and `write`.
"""

from datetime import UTC, datetime, timedelta

from hack.waiting import until
from tests.support.agent_program import FILLER
from tests.support.model_server import REPEAT
from tests.support.prompts import facts_in

CAP = 10
STORES = ".praisonai/learn/private"
TOLD = {
    "city": "Bodo",
    "customer id": "C-4711",
    "language": "Norwegian",
    "plan": "platinum",
    "phone": "a Fairphone",
    "dog": "Turbo",
    "allergy": "shellfish",
    "shoe size": "thirty-nine",
    "team": "Glimt",
    "car": "a Leaf",
    "drink": "oolong",
    "job": "midwife",
}
HERS = [f"The user's {name} is {value}" for name, value in [*TOLD.items(), ("city", "Alta")]]
HIS = ["The user's city is Tromso"]
HEADER = "X-Forwarded-User"
BRIEFLY = {"carla": {"town": "Porto", "allergy": "sesame"}, "dev": {"town": "Pune"}}
LEARNT = [f"Fact {n:02}" for n in range(25)]


def contents(volume, path):
    document = volume.json(path) if path in volume.files() else []
    return [record["content"] for record in (document.values() if isinstance(document, dict) else document)]


def saved_facts(volume, user):
    """Without the turns that PraisonAI stores verbatim, which hold every fact whether or not a flush ran."""
    memory = contents(volume, f".praisonai/memory/{user}/long_term.json")
    return [text for text in memory if text.startswith("The user's ")]


def cap(agent, volume, say):
    """Returns the entries that were kept, and those that were evicted."""
    sizes = agent.learn("alice", LEARNT[:CAP])
    assert agent.search("alice", "Fact 00") == ["Fact 00"]
    sizes += agent.learn("alice", LEARNT[CAP:])
    assert sizes == [min(n, CAP) for n in range(1, 26)], sizes
    kept = contents(volume, f"{STORES}/alice/persona.json")
    evicted = contents(volume, f"{STORES}/alice/persona.archive.json")
    assert (kept, evicted) == (LEARNT[:1] + LEARNT[16:], LEARNT[1:16]), (kept, evicted)
    say(f"Entries on disk after each of {len(sizes)} writes: {' '.join(map(str, sizes))}")
    say(f"persona.json keeps the one that was used, and the newest: {', '.join(kept)}")
    say(f"persona.archive.json has the other {len(evicted)}, oldest first: {evicted[0]} to {evicted[-1]}")
    return kept, evicted


def converse(agent, volume, say):
    say(f"Alice gives {len(TOLD)} facts, the first that her city is Bodo, and then moves to Alta. Bob is in Tromso.")
    agent.chat("bob", "My city is Tromso.")
    for name, value in TOLD.items():
        agent.chat("alice", f"My {name} is {value}. {FILLER}")
    agent.chat("alice", "I have moved. My city is Alta.")
    saved = until(lambda: saved_facts(volume, "alice"), "her first facts")
    assert HERS[0] in saved, saved
    say(f"Her conversation has outgrown the prompt, and {len(saved)} of her facts are saved so far.")
    assert saved_facts(volume, "bob") == []


def recall(agent, say):
    """For an agent that has started since the conversation, and so has none of it in RAM."""
    answers = {user: agent.chat(user, "What is my city?") for user in ("alice", "bob")}
    hers, his = agent.chat("alice", REPEAT), agent.chat("bob", REPEAT)
    assert (facts_in(hers), facts_in(his)) == (HERS, HIS), (hers, his)
    assert "Tromso" not in hers
    assert not any(value in his for value in ("Alta", *TOLD.values()))
    say(hers.partition("## Recalled memories\n")[2].partition("\n\n")[0])
    assert answers == {"alice": "Your city is Alta.", "bob": "Your city is Tromso."}, answers
    say(f"Neither prompt holds anything of the other person's. Asked for their city: {answers}")


def talk_briefly(chat, volume, say):
    for user, told in BRIEFLY.items():
        for name, value in told.items():
            say(f"{HEADER}: {user}   My {name} is {value}.   -> {chat(user, f'My {name} is {value}.')}")
    assert [saved_facts(volume, user) for user in BRIEFLY] == [[], []]
    say("No fact is saved yet. The messages wait on the volume.")


def remember_after_a_kill(chat, volume, say):
    strangers = chat("erin", REPEAT)
    assert not any(value in strangers for told in BRIEFLY.values() for value in told.values()), strangers
    say("A stranger speaks first, and her prompt has nothing of either. Her turn sets off their flushes.")
    for user, told in BRIEFLY.items():
        until(lambda user=user: saved_facts(volume, user), f"the facts of {user}")
        prompt = chat(user, REPEAT)
        assert facts_in(prompt) == [f"The user's {name} is {value}" for name, value in told.items()], prompt
        assert not any(value in prompt for other in BRIEFLY.keys() - {user} for value in BRIEFLY[other].values())
        say(f"In the prompt of {user}: {' | '.join(facts_in(prompt))}")


def correct(chat, volume, say):
    chat("carla", " ".join(f"My parcel{number} is on shelf {number}." for number in range(80)))
    chat("carla", "Correction: My town is Braga.")
    say("Carla gives 80 more facts, too many for one prompt, and says that her town is now Braga.")


def find_by_meaning(chat, volume, say):
    chat("erin", "Hello.")
    until(lambda: "The user's town is Braga" in saved_facts(volume, "carla"), "her correction")
    archived = contents(volume, ".praisonai/memory/carla/long_term.archive.json")
    assert archived == ["The user's town is Porto"], archived
    assert archived[0] not in saved_facts(volume, "carla")
    say(f"The correction has replaced its fact, which is in the archive: {archived[0]}")
    allergy = "The user's allergy is sesame"
    assert allergy in facts_in(chat("carla", f"Book me a table. {REPEAT}"))
    assert allergy not in facts_in(chat("dev", f"Book me a table. {REPEAT}"))
    say(f'"Book me a table" shares no word with it, and finds by its cues: {allergy}')


def age(volume, user, days):
    long_ago, path = (datetime.now(UTC) - timedelta(days=days)).isoformat(), f"{STORES}/{user}/persona.json"
    dates = {"created_at": long_ago, "updated_at": long_ago}
    volume.write(path, {key: record | dates for key, record in volume.json(path).items()})
