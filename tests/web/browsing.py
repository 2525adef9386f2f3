"""What the browser tests do to a page that the `visit` fixture opened."""

from playwright.sync_api import expect

from tests.support.commands import PATIENCE

DESKTOP = {"width": 1280, "height": 800}
PHONE = {"width": 340, "height": 700}

_FAULTS = """() => {
  const folded = [...document.querySelectorAll("details:not([open], [data-source])")];
  folded.forEach((each) => (each.open = true));
  const overflow = document.documentElement.scrollWidth - document.documentElement.clientWidth;
  folded.forEach((each) => (each.open = false));
  const fields = [...document.querySelectorAll("input:not([type=hidden]), select, textarea")];
  return {overflow, unnamed: fields.filter((f) => !f.labels.length && !f.ariaLabel).length};
}"""

expect.set_options(timeout=1000 * PATIENCE)


def press(within, name):
    within.get_by_role("button", name=name, exact=True).click()


def assert_fits(page):
    """At both widths, with everything unfolded: nothing overflows, and each field has a name."""
    before = page.viewport_size
    for size in (DESKTOP, PHONE):
        page.set_viewport_size(size)
        assert page.evaluate(_FAULTS) == {"overflow": 0, "unnamed": 0}, (page.url, size)
    page.set_viewport_size(before)


def follow(within, name):
    within.get_by_role("link", name=name).first.click()


def shows(page, *texts, never=()):
    """At both widths: each text is there to be seen, and the page fits."""
    before, main = page.viewport_size, page.get_by_role("main")
    for size in (DESKTOP, PHONE):
        page.set_viewport_size(size)
        for text in texts:
            expect(main).to_contain_text(text, use_inner_text=True)
        for text in never:
            expect(main).not_to_contain_text(text, use_inner_text=True)
    page.set_viewport_size(before)
    assert_fits(page)
