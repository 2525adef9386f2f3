// Text as the Python kernel sees it: positions are code points, and white space is Python's.

export const SPACE = String.raw`\t-\r\x1c-\x20\x85\p{Z}`;

const ONE_SPACE = new RegExp(`^[${SPACE}]$`, "u");
const SPACES = new RegExp(`[${SPACE}]+`, "u");
const ASTRAL = /[\u{10000}-\u{10ffff}]/gu;
const ESCAPES = { "\n": "\\n", "\r": "\\r", "\t": "\\t", "\\": "\\\\" };

export const isSpace = (character = "") => ONE_SPACE.test(character);
export const oneLine = (text) => text.split(SPACES).filter(Boolean).join(" ");
export const length = (text) => text.replace(ASTRAL, " ").length;
export const counted = (number) => number.toLocaleString("en-US");

export function cut(text, start, end) {
  return text.search(ASTRAL) < 0 ? text.slice(start, end) : [...text].slice(start, end).join("");
}

export function stripEnd(text) {
  let end = text.length;
  while (isSpace(text[end - 1])) end--;
  return text.slice(0, end);
}

export function strip(text) {
  let start = 0;
  while (isSpace(text[start])) start++;
  return stripEnd(text.slice(start));
}

/** The text with a one-unit character of the same class in place of each that takes two. */
export function narrowed(text) {
  const standIns = Object.entries({ é: /\p{Ll}/u, 0: /\p{Nd}/u, 字: /[\p{L}\p{N}]/u, "§": /./u });
  return text.replace(ASTRAL, (each) => standIns.find(([, kind]) => kind.test(each))[0]);
}

/** What two spellings of one name have in common. */
export function nameKey(name) {
  const folded = oneLine(name.normalize("NFKC")).toLowerCase().toUpperCase().toLowerCase();
  return folded.replaceAll("ς", "σ");
}

/** One line of JSON, spaced as in the other target's prompts. */
export const jsonLine = (value) => written(value, JSON.stringify);

/** A value as it stands in a message. */
export const shown = (value) => written(value, shownScalar);

function written(value, scalar) {
  if (value === null || typeof value !== "object") return scalar(value);
  if (Array.isArray(value)) return `[${value.map((each) => written(each, scalar)).join(", ")}]`;
  const entry = ([key, each]) => `${scalar(key)}: ${written(each, scalar)}`;
  return `{${Object.entries(value).map(entry).join(", ")}}`;
}

function shownScalar(value) {
  if (typeof value !== "string") {
    return { null: "None", true: "True", false: "False" }[value] ?? String(value);
  }
  const mark = value.includes("'") && !value.includes('"') ? '"' : "'";
  const escaped = value.replace(/(?! )[\\\p{C}\p{Z}]/gu, (each) => {
    const code = each.codePointAt(0).toString(16);
    const [letter, width] = code.length <= 2 ? ["x", 2] : code.length <= 4 ? ["u", 4] : ["U", 8];
    return ESCAPES[each] ?? `\\${letter}${code.padStart(width, "0")}`;
  });
  return mark + escaped.replaceAll(mark, `\\${mark}`) + mark;
}
