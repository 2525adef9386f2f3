import pytest

from tests.web import scene
from tests.web.serving import chromium, serving

UNNAMED_CONTROLS = """[...document.querySelectorAll("input:not([type=hidden]), select, textarea")]
    .filter((each) => !each.labels.length && !each.ariaLabel).length"""


@pytest.mark.slow
def test_every_page_fits_a_small_phone_and_breaks_no_rule_of_its_policy(
    wb, home, configure, clock, model, tmp_path
):
    clock.jump_to("2027-03-01T04:45:00Z")
    paths = scene.fill(wb, home, configure, clock, model, tmp_path, hours=3)
    paths = scene.make_trouble(wb, home, tmp_path) | paths
    said = []

    with serving(wb) as (address, link), chromium() as browser:
        page = browser.new_page(base_url=address, viewport={"width": 340, "height": 700})
        page.on("console", lambda message: said.append(message.text))
        page.goto(link)
        for path in (*scene.LISTS, *paths.values()):
            clock.advance("1s")
            page.goto(path)
            page.evaluate("document.querySelectorAll('details').forEach((d) => (d.open = true))")
            assert page.evaluate("document.documentElement.scrollWidth") <= 340, path
            assert page.evaluate(UNNAMED_CONTROLS) == 0, path

        page.get_by_role("button", name="Beta is free").first.click()
        assert page.locator("mark:visible").inner_text() == "Beta is free of charge."

    assert said == []
