// Refreshing, forms that keep your place, and keys.
//
// What a template can ask for:
//   data-live    with an id: this region is replaced when the server's copy of it changes
//   data-eager   anywhere: ask for that copy more often
//   data-calm    anywhere: ask for it seldom, since it is large and hardly changes
//   data-source  on a details: when it is unfolded, fetch its content from that page
//   data-still   anywhere: never ask for it, since the page is costly to make
//   data-keep    with an id: this element outlives a replacement, as a form with typed text does
//   data-item    a card or row, which j and k step through
//   data-leaves  on a form: post it as the browser would, and load the answer as a new page
"use strict";

const REFRESH_MS = 5_000;
const EAGER_REFRESH_MS = 1_500;
const CALM_REFRESH_MS = 30_000;
const STILL_MS = 1_500;
const TYPING_MS = 15_000;
const DOUBLE_TAP_MS = 600;
const SLOW_MS = 1_000;
const TOAST_MS = 5_000;
const OUT_OF_TOUCH = "Watchbill does not answer, so this page may be out of date.";
const OUTDATED = "This page has changed. It stays as it is, to keep what you typed.";

const one = (selector, root = document) => root.querySelector(selector);
const all = (selector, root = document) => [...root.querySelectorAll(selector)];
const toast = one("#toast");

let shown = liveMarkup(document);
let touchedAt = 0;
let submissions = 0;
let toastTimer;
let submitClickAt = 0; // The click that led to this page may have been the first of two.
let goingTo = false;

/** Show text, or an element of another page with its links. */
function say(text, { bad = false, stay = false } = {}) {
  clearTimeout(toastTimer);
  toast.replaceChildren(...(text ? [text] : []));
  toast.classList.toggle("bad", bad);
  if (text && !stay) toastTimer = setTimeout(() => say(""), bad ? 3 * TOAST_MS : TOAST_MS);
}

function liveMarkup(page) {
  return all("[data-live]", page).map((region) => region.innerHTML);
}

async function load(address, options) {
  const response = await fetch(address, { ...options, headers: { "x-csrf-token": localStorage.getItem("key") } });
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  return { response, page };
}

function isEdited(field) {
  if (field.matches("select")) {
    return field.selectedIndex !== Math.max(0, [...field.options].findIndex((o) => o.defaultSelected));
  }
  if (field.matches("[type=checkbox], [type=radio]")) return field.checked !== field.defaultChecked;
  return field.value !== field.defaultValue;
}

function editedForms() {
  return all("main form:not([data-keep] *)").filter((form) => all("input, textarea, select", form).some(isEdited));
}

/** The same form in a newer copy of the page. Forms with one action differ in their hidden fields. */
function counterpart(form, page) {
  const action = form.getAttribute("action");
  const alike = (root) => all("main form", root).filter((f) => f.getAttribute("action") === action);
  const subject = (each) => all("[type=hidden]:not([name=back])", each).map((f) => f.value).join("\n");
  const candidates = alike(page);
  if (candidates.length === 1 && alike(document).length === 1) return candidates[0];
  return candidates.find((each) => subject(each) === subject(form));
}

/**
 * Show a newer copy of the page, keeping the focus, what was unfolded and what was typed.
 * An edited form is kept whole, so it still names the version that its writer saw.
 */
function replaceWith(page) {
  const markup = liveMarkup(page);
  const folds = all("details[id]").map((fold) => [fold.id, fold.open]);
  const focused = document.activeElement;
  const place = all("[data-item]").indexOf(focused.closest("[data-item]"));
  const navScroll = one(".top nav").scrollLeft;
  const scrolled = all("main pre[id]").map((box) => [box.id, box.scrollTop]);
  const kept = [
    ...editedForms().map((form) => [form, counterpart(form, page)]),
    ...all("[data-keep]").map((part) => [part, page.getElementById(part.id)]),
  ];
  all("[data-live]", page).forEach((region, index) => {
    if (markup[index] !== shown[index]) one(`#${region.id}`).replaceChildren(...region.childNodes);
  });
  for (const [old, fresh] of kept) if (fresh?.ownerDocument === document) fresh.replaceWith(old);
  shown = markup;
  document.title = page.title;
  one(".top nav").scrollLeft = navScroll;
  for (const [id, open] of folds) document.getElementById(id)?.toggleAttribute("open", open);
  for (const [id, top] of scrolled) if (top) document.getElementById(id)?.scrollTo(0, top);
  if (focused.isConnected) {
    focused.focus({ preventScroll: true });
  } else {
    // To the item and never to a button, or the next Enter could decide something unread.
    const items = all("[data-item]");
    const next = document.getElementById(focused.id) ?? items[Math.min(place, items.length - 1)];
    (next ?? one("main")).focus({ preventScroll: true });
  }
}

/** Nothing may move under a hand that is typing, selecting or about to click. */
function isInUse() {
  const still = one("main :is(input, textarea, select):focus") ? TYPING_MS : STILL_MS;
  return (
    Date.now() - touchedAt < still ||
    one("main [popover]:popover-open, [aria-busy]") ||
    getSelection().toString()
  );
}

async function refresh() {
  if (document.hidden || isInUse() || one("[data-still]")) return;
  const before = submissions;
  try {
    const { response, page } = await load(location.href);
    if (response.status === 401) return location.reload();
    if (!response.ok) throw new Error(response.statusText);
    if (toast.textContent === OUT_OF_TOUCH) say("");
    if (before !== submissions || isInUse()) return;
    if (editedForms().every((form) => counterpart(form, page))) replaceWith(page);
    else say(OUTDATED);
  } catch {
    say(OUT_OF_TOUCH, { bad: true, stay: true });
  }
}

function keepRefreshing() {
  const usual = one("[data-eager]") || isInUse() ? EAGER_REFRESH_MS : REFRESH_MS;
  const delay = one("[data-calm]") ? CALM_REFRESH_MS : usual;
  setTimeout(() => refresh().finally(keepRefreshing), delay);
}

/** The server does not know on which page its refusal will be shown. */
function problemOf(page) {
  for (const link of all("#problem a", page)) {
    if (link.getAttribute("href") === location.pathname) link.replaceWith(...link.childNodes);
  }
  return one("#problem", page);
}

async function submit(form, button) {
  const body = new URLSearchParams(new FormData(form, button));
  const action = button?.getAttribute("formaction") ?? form.getAttribute("action") ?? "";
  submissions += 1;
  form.setAttribute("aria-busy", "true");
  const waiting = setTimeout(() => say("Working on it…", { stay: true }), SLOW_MS);
  try {
    const { response, page } = await load(action, { method: "POST", body });
    if (!response.ok) return say(problemOf(page) ?? response.statusText, { bad: true });
    if (new URL(response.url).pathname !== location.pathname) return location.assign(response.url);
    form.reset();
    form.closest("[popover]")?.hidePopover();
    replaceWith(page);
    say(one("#toast", page).textContent);
  } catch {
    say("Watchbill did not answer. Load the page again to see whether that was done.", { bad: true });
  } finally {
    clearTimeout(waiting);
    form.removeAttribute("aria-busy");
  }
}

/** By the second click of a double click, the next card may have moved under the pointer. */
function dropSecondClick(event) {
  const button = event.target.closest("button");
  const submits = button?.type === "submit" && button.form;
  const isQuickTap = event.pointerType === "touch" && event.timeStamp - submitClickAt < DOUBLE_TAP_MS;
  const isSecond = event.detail > 1 || isQuickTap;
  if (isSecond && (submits || submitClickAt !== null)) event.preventDefault();
  else submitClickAt = submits ? event.timeStamp : null;
}

/** If this fails, the link that stands in for the content stays. */
async function fill({ target: fold }) {
  if (!(fold.open && fold.dataset.source)) return;
  const { response, page } = await load(fold.dataset.source).catch(() => ({}));
  if (!response?.ok) return;
  fold.lastElementChild.replaceWith(one("main details", page).lastElementChild);
  delete fold.dataset.source;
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
  else if (event.key === "/") one("#to-s").click();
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
document.addEventListener("click", dropSecondClick, { capture: true });
document.addEventListener("toggle", fill, { capture: true });
document.addEventListener("keydown", press);
document.addEventListener("visibilitychange", refresh);
for (const kind of ["pointermove", "pointerdown", "keydown", "input", "wheel"]) {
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
