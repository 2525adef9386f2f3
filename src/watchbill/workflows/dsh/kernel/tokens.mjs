// Text as the words, numbers and signs that it says. `tokens.py` explains the shapes and patterns.

import { isSpace, length, oneLine } from "./text.mjs";

const SOFT_HYPHEN = "\u00ad";
const LONG_DASHES = "\u2014\u2015\ufe58";
const MINUS_SIGNS = "\u2212\u02d7\u2796";
const LINE_ENDS = "\n\r\x0b\x0c\x85\u2028\u2029";
const CHINESE_NUMERALS =
  "〇零一二两兩三四五六七八九十百千万萬亿億负負壹贰貳叁參肆伍陆陸柒捌玖拾佰仟";
const DIRECTION_MARKS = "\u061c\u200e\u200f\u202a\u202b\u202c\u2066\u2067\u2068\u2069";
const PLAIN = new Map(
  Object.entries({
    "-": `\u2010\u2011\u2012\u2013\u2043\u05be\ufe63${MINUS_SIGNS}${LONG_DASHES}`,
    "'": "‘’‚‛ʼ´‹›『』",
    '"': "“”„‟«»「」",
    ".": "。",
    ",": "、",
    "[": "【",
    "]": "】",
    "": `${SOFT_HYPHEN}\u200b\u2060\ufeff\ufe0e\ufe0f${DIRECTION_MARKS}`,
  }).flatMap(([plain, forms]) => [...forms].map((fancy) => [fancy, plain])),
);
const MERELY_TYPESET =
  /[\u00b5\u0132\u0133\u2026\u2f00-\u2fd5\ufb00-\ufdff\ufe70-\ufefc\uff01-\uffee]/u;
const UNSPACED =
  /[\u0e00-\u0fff\u1000-\u109f\u1780-\u17ff\u2e80-\u312f\u31a0-\u9fff\uf900-\ufaff\u{20000}-\u{3ffff}]/u;

const WORD = /a[am]*(?:-\s+a[am]*)*/;
const NUMBER =
  /(?:(?<![a0nms=-])[-=s]\$?)?(?:(?<![a0nmucd.])\.)?(?:0{1,3}(?:\s+000(?!0))+|0+)(?:[.,'/]0+)*/;
const TOKEN = new RegExp(`(${WORD.source})|(${NUMBER.source})|\\Sm*`, "g");
const UNBREAKABLE = [
  /[a0nm]+(?:(?:- *\n\s*|\^[-s]?|[-s'])[a0nm]+)*/g,
  /[0c]+(?:d[0c]+)?/g,
  /[s±]\s*\S|-n/g,
  /(?<![a0nm])[-s](?:a{0,3}\$|a{1,3}\.?)\s?0/g,
  /0[.,]000(?: 000(?!0))*(?: 00?(?!0))?/g,
  /0a\+0/g,
  /0 (?:n|0\/00?(?![0/]))/g,
];
const NEXT_ROW = /\S *\n\s*p/g;
const LONGEST_NORMALISED = 1000;

const endOf = (match) => match.index + match[0].length;

/** One text. Positions are in its folded form until `originalSpan` maps them back. */
export class Tokenised {
  #folded = [];
  #origins = [];
  #shape = "";
  #found;
  #inside;

  constructor(text) {
    [...text].forEach((character, index, all) => {
      const printed = character === SOFT_HYPHEN && isSpace(all[index + 1]);
      const [piece, shape] = fold(printed ? "-" : character);
      this.#folded.push(...piece);
      this.#origins.push(...piece.map(() => index));
      this.#shape += shape;
    });
    const rowStarts = new Set([...this.#shape.matchAll(NEXT_ROW)].map((each) => endOf(each) - 1));
    this.#found = [...this.#shape.matchAll(TOKEN)]
      .filter(({ index }) => this.#folded[index] !== "|" || rowStarts.has(index))
      .map((each) => ({ word: each[1], number: each[2], start: each.index, end: endOf(each) }));
    this.#inside = new Uint8Array(this.#shape.length + 1);
    for (const each of UNBREAKABLE.flatMap((pattern) => [...this.#shape.matchAll(pattern)])) {
      this.#inside.fill(1, each.index + 1, endOf(each));
    }
  }

  /** Every word, with those that are broken across lines made whole. */
  words() {
    return new Set(this.#found.filter(({ word }) => word).map((each) => this.#whole(each)));
  }

  numbers() {
    return this.#found.filter(({ number }) => number).map((each) => this.#token(each).text);
  }

  /** A broken word is one token if it is among `joined`, and else keeps its hyphen. */
  tokens(joined) {
    return this.#found.flatMap((found) => {
      const { word, start, end } = found;
      if (!word?.includes("-")) return this.#token(found);
      if (joined.has(this.#whole(found))) return { text: this.#whole(found), start, end };
      return [...word.matchAll(/-|[am]+/g)].map((part) =>
        this.#token({ start: start + part.index, end: start + endOf(part) }),
      );
    });
  }

  canCut(position) {
    return !this.#inside[position];
  }

  originalSpan(start, end) {
    return [this.#origins[start], this.#origins[end - 1] + 1];
  }

  #token({ start, end }) {
    const text = oneLine(this.#folded.slice(start, end).join(""));
    return { text: length(text) <= LONGEST_NORMALISED ? text.normalize("NFD") : text, start, end };
  }

  #whole(found) {
    return this.#token(found).text.replaceAll("- ", "");
  }
}

/** A character's plain form, and a shape of the same length. */
function fold(given) {
  if (isSpace(given)) return [[" "], LINE_ENDS.includes(given) ? "\n" : " "];
  const character = MERELY_TYPESET.test(given) ? given.normalize("NFKC") : given;
  const plain = [...character].map((each) => PLAIN.get(each) ?? each).filter(Boolean);
  if (LONG_DASHES.includes(character)) return [plain, "="];
  if (MINUS_SIGNS.includes(character)) return [plain, "s"];
  if ("。、".includes(character)) return [plain, "p"];
  return [plain, plain.map(shapeOf).join("")];
}

function shapeOf(character) {
  if ("-.'^/+± ".includes(character)) return character;
  if (",:⁄·٫٬".includes(character)) return ",";
  if ("点點".includes(character)) return "d";
  if (CHINESE_NUMERALS.includes(character)) return "c";
  if (/[\p{M}\u200c\u200d]/u.test(character)) return "m";
  if (/\p{Nd}/u.test(character)) return "0";
  if (/[\p{N}⁺⁻₊₋]/u.test(character)) return "n";
  if (/[\p{L}_]/u.test(character)) return UNSPACED.test(character) ? "u" : "a";
  return /\p{Sc}/u.test(character) ? "$" : "p";
}
