import pytest

from learnpolicy.flush.credentials import holds_credential, masked

# Keys are put together here, so that no scanner takes this file for a leak.
BODY = "a1B2c3D4" * 5
PREFIXES = ("sk-", "sk-ant-api03-", "sk_live_", "ghp_", "github_pat_", "glpat-", "xoxb-", "AIza", "hf_", "Bearer ")


@pytest.mark.parametrize(
    "fact",
    [
        *(f"The user mentioned {prefix}{BODY}" for prefix in PREFIXES),
        "The user mentioned AKIA" + "ABCDEFGH23456789",
        "The user sent eyJhbGciOiJIUzI1NiJ9" + ".eyJzdWIiOiIxIn0.abc",
        "-----BEGIN RSA " + "PRIVATE KEY----- MIIE",
        "The user's database is postgres://app:s3cr3t@db/app",
        "The user pasted wJalrXUtnFEMI/K7MDENG/" + "bPxRfiCYzQw9TtRkLmNp",
        "The user's password is hunter2",
        "The user's password is correct horse battery staple",
        "The user's password is not4you",
        "The user's Wi-Fi PASSWORD: swordfish",
        "The user's password for the billing portal is swordfish",
        "The user's password (Gmail) was swordfish",
        "The user's passwords are tulip and rose",
        "The user's pass\u200bword is\u00a0swordfish",
        "The user logs in with password hunter2",
        'The user logs in with the password "open sesame"',
        "The user changed their password to swordfish",
        "The user uses swordfish as their password",
        "swordfish is the user\u2019s email password.",
        "The user set DB_PASSWORD=swordfish",
        'The user\'s config has {"api_key": "abc"}',
        "The user's API key is abcdef",
        "The user's Datadog key is 0123456789abcdef0123456789abcdef",
        "The user's access token is 12345",
        "The user's client secret is abc",
        "The user's PIN is 4821",
        "The user's PIN code is 411038",
        "Anvi lives in Pune, PIN code 4110",
        "Anvi lives in Pune, and her PIN is 411038",
        "Anvi lives in Pune, and her card's PIN code is 411038",
        "The door at Anvi's address has the PIN code 411038",
        "Anvi lives in Pune, PIN code 411038, and her PIN is 4821",
        "The user's CVV is 123",
        "The user's recovery phrase is apple river stone",
        "Das Passwort des Nutzers ist Sommer24",
        "La contraseña del usuario es verano",
        "Le mot de passe est soleil",
        "用户的密码是abc123",
        "The user pays with 4111111111111111",
        "The user pays with 4111 1111 1111 1111 12 29",
        "The user pays with 5555-5555-5555-4444",
        "The user pays with 3782 822463 10005",
        "The user pays with " + "".join(chr(0xFF10 + int(digit)) for digit in "4111111111111111"),
        "The customer's card number is 4111 1111 1111 1111",
        "The user's credit card number is 1234 5678 9012 3456",
    ],
)
def test_a_credential_is_recognised(fact):
    assert holds_credential(fact)


@pytest.mark.parametrize(
    "fact",
    [
        "The user's customer id is C-99",
        "The user's customer id is cus_NffrFeUfNV2Hib",
        "The user's customer id is 550e8400-e29b-41d4-a716-446655440000",
        f"The user's customer id is {BODY}",
        "The user's phone number is +1 415 555 0132",
        "The user can be reached at +49 151 2345 6789 01",
        "The user's phone number is (020) 7946 0958",
        "The user's order number is 112-4567890-1234567",
        "The user's order number is 4111111111111111",
        "The user's order 1234567890123456 was paid by Visa",
        "The user's tracking number is 1Z999AA10123456784",
        "The user's loyalty card number is 6011000990139424",
        "The user's Visa card ends in 4242",
        "The user's password manager is 1Password",
        "The user forgot their password",
        "The user's password was reset in March",
        "The user's API key is expired.",
        "The user prefers password resets by email",
        "Tokens are limited to 4096 per request",
        "The user works on the branch sk-learn-upgrade-notes-v2",
        "Tokens are cheap for the user",
        "The user's token is valid for an hour",
        "The user's token budget is 8000",
        "The user's project key is SUPPORT",
        "The user's favourite key is C minor",
        "The user's secret ingredient is nutmeg",
        "Anvi lives in Pune, PIN code 411038",
        "Anvi's address is 12 FC Road, Pune, PIN: 411 004.",
        "The PIN code for Anvi's deliveries is 411038",
        "Anvi moved to Kothrud (PIN 411038)",
        "The user's hobby is spinning",
        "The user uses scikit-learn and task-oriented-dialogue-systems",
        "The user's site is https://example.com:8443/a@b",
        "The user deployed commit 9fceb02d0ae598e95dc970b74767f19372d61af8",
        "The user's email is alice@example.com",
        "The user was born on 1990-04-12",
    ],
)
def test_an_ordinary_fact_passes(fact):
    assert not holds_credential(fact)


@pytest.mark.parametrize(
    ("asked", "said", "kept"),
    [
        ("", "I live in Oslo. My password is hunter22. I have a cat.", "I live in Oslo. My [removed] I have a cat."),
        ("", "My card is 4111 1111 1111 1111 and I live in Oslo.", "[removed] and I live in Oslo."),
        ("", "i live in oslo my password is hunter22", "i live in oslo my [removed]"),
        ("", "Hi.\n-----BEGIN RSA PRIVATE KEY-----\nabc\n-----END RSA PRIVATE KEY-----\nBye.", "Hi.\n[removed]\nBye."),
        ("What is your PIN?", "7305", "[removed]"),
        ("", "I live in Nashik, PIN code 422005. Order 12345.", "I live in Nashik, PIN code 422005. Order 12345."),
    ],
)
def test_masking_takes_out_the_credential_and_keeps_the_rest(asked, said, kept):
    assert masked([asked, said]) == [asked, kept]


def test_a_reply_that_repeats_a_secret_is_masked_too():
    assert "hunter22" not in "".join(masked(["My password is hunter22.", "Got it: hunter22. Anything else?"]))


@pytest.mark.parametrize("said", ["I changed my password to swordfish.", "My passwords are swordfish and another."])
def test_whatever_is_masked_as_a_value_is_masked_where_the_reply_repeats_it(said):
    assert "swordfish" not in "".join(masked([said, "Got it: swordfish."]))


def test_a_card_is_found_at_the_end_of_a_long_table_of_numbers():
    table = "".join(f"{number},abc,{number % 97}\n" for number in range(20_000))
    assert masked([f"{table}4111 1111 1111 1111"]) == [f"{table}[removed]"]
