import base64
import json

from jobs.logs.masking import mask

KEY = '{\n  "private_key": "-----BEGIN-----\\nMIIEvQIBADAN\\n-----END-----"\n}\n'


def test_every_occurrence_is_masked_and_secrets_are_no_patterns():
    assert mask("a.*b+ aXb a.*b+\n", ["a.*b+\n", "", "a"]) == "*** aXb ***\n"


def test_secrets_that_overlap_leave_nothing_of_either():
    assert mask("<abcdefgh>", ["abcde", "defgh", "bcde"]) == "<***>"


def test_a_secret_of_several_lines_is_masked_line_by_line_too():
    assert mask(KEY, [KEY]) == "***\n"
    assert [mask(line, [KEY]) for line in KEY.splitlines()] == ["{", "  ***", "}"]
    assert "MIIE" not in mask(json.loads(KEY)["private_key"], [KEY])


def test_a_secret_is_masked_as_json_and_base64():
    secret = 'pä"ss'
    assert mask(f"{json.dumps(secret)} {base64.b64encode(secret.encode()).decode()}", [secret]) == '"***" ***'
