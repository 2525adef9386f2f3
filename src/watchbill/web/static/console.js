// Every page works without this. It adds refreshing, forms that keep your place, and keys.
"use strict";

const REFRESH_MS = 10_000;
const EAGER_REFRESH_MS = 1_500;
const STILL_MS = 1_500;
const TOAST_MS = 5_000;
const OUT_OF_TOUCH = "Watchbill does not answer, so this page may be out of date.";

const one = (selector, root = document) => root.querySelector(selector);
const all = (selector, root = document) => [...root.querySelectorAll(selector)];
const toast = one("#toast");

let shown = liveMarkup(document);
let touchedAt = 0;
let submissions = 0;
let toastTimer;
let goingTo = false;

function say(text, { bad = false, stay = false } = {}) {
  clearTimeout(toastTimer);
  toast.textContent = text;
  toast.classList.toggle("bad", bad);
  if (text && !stay) toastTimer = setTimeout(() => say(""), bad ? 3 * TOAST_MS : TOAST_MS);
}

function liveMarkup(page) {
  return all("[data-live]", page).map((region) => region.innerHTML);
}

async function load(address, options) {
  const response = await fetch(address, options);
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  return { response, page };
}

/** Show a newer copy of the page, keeping the focus and what was unfolded. */
function replaceWith(page) {
  const markup = liveMarkup(page);
  const folds = all("details[id]").map((fold) => [fold.id, fold.open]);
  const focused = document.activeElement;
  const place = all("[data-item]").indexOf(focused.closest("[data-item]"));
  const navScroll = one(".top nav").scrollLeft;
  all("[data-live]", page).forEach((region, index) => {
    if (markup[index] !== shown[index]) one(`#${region.id}`).replaceChildren(...region.childNodes);
  });
  shown = markup;
  document.title = page.title;
  one(".top nav").scrollLeft = navScroll;
  for (const [id, open] of folds) document.getElementById(id)?.toggleAttribute("open", open);
  if (!focused.isConnected) {
    // To the item and never to a button, or the next Enter could decide something unread.
    const items = all("[data-item]");
    const next = document.getElementById(focused.id) ?? items[Math.min(place, items.length - 1)];
    (next ?? one("main")).focus({ preventScroll: true });
  }
}

/** Nothing may move under a hand that is about to click, or take away what was typed. */
function isInUse() {
  const fields = all("main :is(textarea, input:not([type=hidden]))");
  return (
    Date.now() - touchedAt < STILL_MS ||
    fields.some((field) => field.value !== field.defaultValue) ||
    all("main select").some((choice) => choice.selectedIndex > 0) ||
    one("main :is(input, textarea, select):focus, main [popover]:popover-open, [aria-busy]") ||
    !getSelection().isCollapsed
  );
}

async function refresh() {
  if (document.hidden || isInUse()) return;
  const before = submissions;
  try {
    const { response, page } = await load(location.href);
    if (response.status === 401) return location.reload();
    if (!response.ok) throw new Error(response.statusText);
    if (toast.textContent === OUT_OF_TOUCH) say("");
    if (before === submissions && !isInUse()) replaceWith(page);
  } catch {
    say(OUT_OF_TOUCH, { bad: true, stay: true });
  }
}

function keepRefreshing() {
  const delay = one("[data-eager]") || isInUse() ? EAGER_REFRESH_MS : REFRESH_MS;
  setTimeout(() => refresh().finally(keepRefreshing), delay);
}

async function submit(form, button) {
  const body = new URLSearchParams(new FormData(form, button));
  submissions += 1;
  form.setAttribute("aria-busy", "true");
  try {
    const { response, page } = await load(form.action, { method: "POST", body });
    if (!response.ok) return say(one("#problem", page).textContent.trim(), { bad: true });
    if (new URL(response.url).pathname !== location.pathname) return location.assign(response.url);
    form.reset();
    form.closest("[popover]")?.hidePopover();
    replaceWith(page);
    say(one("#toast", page).textContent);
  } catch {
    say("Watchbill did not answer. Load the page again to see whether that was done.", { bad: true });
  } finally {
    form.removeAttribute("aria-busy");
  }
}

function step(by) {
  const items = all("[data-item]");
  const place = items.indexOf(document.activeElement.closest("[data-item]"));
  items[Math.max(0, place + by)]?.focus();
}

function press(event) {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.target.matches("input, textarea, select")) return;
  const link = goingTo && all("[data-key]").find((each) => each.dataset.key === event.key);
  goingTo = event.key === "g";
  if (link) link.click();
  else if (event.key === "j") step(1);
  else if (event.key === "k") step(-1);
  else if (event.key === "?") one("#keys").togglePopover();
  else if (event.key === "/" && one("#search")) one("#search").focus();
  else if (event.key === "Enter" && event.target.matches("tr")) one("a", event.target).click();
  else return;
  event.preventDefault();
}

document.addEventListener("submit", (event) => {
  const form = event.target;
  if (form.method !== "post" || form.matches("[data-leaves]")) return;
  event.preventDefault();
  if (!form.matches("[aria-busy]")) submit(form, event.submitter);
});
document.addEventListener("keydown", press);
document.addEventListener("visibilitychange", refresh);
for (const kind of ["pointermove", "pointerdown", "keydown", "wheel"]) {
  document.addEventListener(kind, () => (touchedAt = Date.now()), { passive: true });
}

const address = new URL(location.href);
if (address.searchParams.has("done")) {
  address.searchParams.delete("done");
  history.replaceState(null, "", address);
  say(toast.textContent);
}
one(".top nav").scrollLeft = one(".top [aria-current]").offsetLeft - innerWidth / 2;
keepRefreshing();
