from scripts import commands_page


def test_the_command_reference_is_current():
    assert commands_page.PAGE.read_text() == commands_page.page(), "run python scripts/commands_page.py"
