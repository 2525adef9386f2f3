import shutil

import pytest

from tests.workflows.scripted import fact

MARKUP = "<script>document.title = 'run'</script><img src='x.png'>"


@pytest.mark.slow
@pytest.mark.parametrize("width", [360, 1280])
def test_a_citation_opens_its_highlighted_passage_offline_at_any_width(scripted, width):
    from playwright.sync_api import expect, sync_playwright

    (scripted.workspace / "alpha.md").write_text(f"# Alpha\n\nAlpha costs {MARKUP} {'x' * 300}")
    scripted.facts["Alpha costs"] = [fact("p2", MARKUP)]
    address = scripted.run().run.outputs[2].as_uri()

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium-headless-shell")
        )
        page = browser.new_page(viewport={"width": width, "height": 700}, offline=True)
        requested = []
        page.on("request", lambda request: requested.append(request.url))
        page.goto(address)
        highlight = page.locator("mark:visible")
        expect(highlight).to_have_count(0)

        page.get_by_role("table").get_by_role("button", name="e1").click()

        expect(highlight).to_contain_text(MARKUP)
        expect(highlight).to_be_in_viewport()
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert (page.title(), requested) == ("Plans compared", [address])
        page.get_by_role("button", name="Close").click()
        expect(highlight).to_have_count(0)
