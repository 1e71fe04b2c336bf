"""`try` shows a file that it did not copy as broken set-up, and not as the bug."""


def test_a_computed_path_is_an_error_until_the_file_is_given(lab, tried):
    lab.write("data.csv", "")
    script = "open('vsc.atad'[::-1])"
    [result] = tried(script, code=3).values()
    assert result.status == "error" and "pass --file data.csv" in result.signature
    assert tried(script, "--file", "data.csv")[""].status == "pass"
