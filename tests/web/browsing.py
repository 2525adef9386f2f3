"""The browser that the tests share, and what they do to its pages."""

from playwright.sync_api import expect

from tests.support.commands import PATIENCE

SCREENS = {
    "desktop": {"viewport": {"width": 1280, "height": 800}},
    "phone": {"viewport": {"width": 340, "height": 700}, "has_touch": True},
}
_AT_REST = "/static/mark.svg"

_FAULTS = """() => {
  const folded = [...document.querySelectorAll("details:not([open], [data-source])")];
  folded.forEach((each) => (each.open = true));
  const overflow = document.documentElement.scrollWidth - document.documentElement.clientWidth;
  folded.forEach((each) => (each.open = false));
  const fields = [...document.querySelectorAll("input:not([type=hidden]), select, textarea")];
  return {overflow, unnamed: fields.filter((f) => !f.labels.length && !f.ariaLabel).length};
}"""

_SIGN_IN = """async (link) => {
  localStorage.setItem("key", await (await fetch(link, {method: "POST"})).text());
}"""

expect.set_options(timeout=1000 * PATIENCE)


class Browser:
    """A window costs more than most tests, so one for each screen stays open."""

    def __init__(self, chromium, server):
        self.server = server
        self._chromium = chromium
        self._kept = {}
        self._used = []
        self._complaints = []

    def visit(self, path, *, screen="desktop", apart=False, **options):
        """With `apart` or options, in a new window, where the link signs in as a person's does."""
        if apart or options:
            page = self._open(screen, **options)
            page.goto(self.server.link())
        else:
            page = self._kept[screen] = self._kept.get(screen) or self._open(screen)
            if not page.url.startswith(self.server.address):
                page.goto(_AT_REST)
            page.context.clear_cookies()
            page.evaluate(_SIGN_IN, self.server.link())
        self._used.append(page)
        if page.url != self.server.address + path:
            page.goto(path)
        return page

    def leave(self):
        """Stop every page. Returns what went wrong in them."""
        while self._used:
            page = self._used.pop()
            page.goto(_AT_REST) if page in self._kept.values() else page.context.close()
        complaints, self._complaints = self._complaints, []
        return complaints

    def _open(self, screen, **options):
        context = self._chromium.new_context(
            base_url=self.server.address, **SCREENS[screen], **options
        )
        context.set_default_timeout(1000 * PATIENCE)
        context.on("weberror", lambda failure: self._complaints.append(failure.error))
        context.on("console", self._hear)
        return context.new_page()

    def _hear(self, said):
        if "Content Security Policy" in said.text and _AT_REST not in said.page.url:
            self._complaints.append(said.text)


def press(within, name):
    within.get_by_role("button", name=name, exact=True).click()


def follow(within, name):
    within.get_by_role("link", name=name).first.click()


def catch_up(page):
    """Refresh now, as the page's timer would."""
    page.evaluate("touchedAt = 0, refresh()")


def assert_fits(page):
    """With everything unfolded: nothing overflows, and each field has a name."""
    assert page.evaluate(_FAULTS) == {"overflow": 0, "unnamed": 0}, page.url


def shows(page, *texts, never=()):
    """Each text is there to be seen, and the page fits."""
    main = page.locator("main")
    for text in texts:
        expect(main).to_contain_text(text, use_inner_text=True)
    for text in never:
        expect(main).not_to_contain_text(text, use_inner_text=True)
    page.wait_for_load_state()
    assert_fits(page)
