import pytest

from tests.web import scene
from tests.web.browsing import SCREENS, assert_fits


@pytest.mark.slow
def test_every_page_fits_both_screens_and_breaks_no_rule_of_its_policy(
    wb, home, configure, clock, model, tmp_path, console
):
    clock.jump_to("2027-03-01T04:45:00Z")
    paths = scene.fill(wb, home, configure, clock, model, tmp_path, hours=3)
    paths = scene.make_trouble(wb, home, tmp_path) | paths

    for screen in SCREENS:
        page = console(paths["brief"], screen=screen)
        page.evaluate("document.querySelectorAll('details').forEach((d) => (d.open = true))")
        page.get_by_role("button", name="Beta is free").first.click()
        assert page.locator("mark:visible").inner_text() == "Beta is free of charge."

    for path in (*scene.LISTS, *paths.values()):
        clock.advance("1s")
        page.goto(path)
        for screen in SCREENS.values():  # It ends as the phone that it was.
            page.set_viewport_size(screen["viewport"])
            assert_fits(page)
