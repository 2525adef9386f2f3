// The whole sentence or table row around a span. A stop that may be an abbreviation's ends nothing.

import { SPACE, narrowed, stripEnd } from "./text.mjs";

const REACH = 1000;
const ABBREVIATION =
  /(?<![\p{L}\p{N}_])(?:[\p{L}\p{Nl}\p{No}_]|[A-Z][a-z]{1,2}|Prof|Corp|Dept|Sept|approx|etc|vs|cf|al|ca|pp|(?<![^\n])\p{Nd}+)$/gu;
const STOP = new RegExp(`[.!?]["'”’»)\\]]*[${SPACE}]+|[。！？।؟][”’」』）]*[${SPACE}]*`, "gu");
const LINE_APART = /(?<![^\n])(?:(?:\||#+ )[^\n]*\n?|(?=(?:[-*+•]|\p{Nd}+[.)]) ))/gu;

/** The span, widened to the sentences or rows that it touches. */
export function wholeSentence(paragraph, start, end) {
  const text = narrowed(paragraph);
  const [from, to] = [Math.max(0, start - REACH), Math.min(text.length, end + REACH)];
  const borders = [0, ...bordersIn(text, from, to), text.length].sort((a, b) => a - b);
  let first = borders.findLast((each) => from <= each && each <= start);
  let last = borders.find((each) => end <= each && each <= to);
  first ??= afterASpace(text, start - REACH, start);
  last ??= afterASpace(text, end + REACH, end + 2 * REACH);
  const opening = text.slice(0, start).lastIndexOf("\n") + 1;
  if (text[opening] === "|") [first, last] = [opening, `${text}\n`.indexOf("\n", end)];
  return [first, first + stripEnd(text.slice(first, last)).length];
}

function* bordersIn(text, first, last) {
  for (const { 0: stop, index } of between(STOP, text, first, last)) {
    const shortened = stop[0] === "." && between(ABBREVIATION, text, index - 8, index).length;
    const runsOn =
      ".!?".includes(stop[0]) && /\p{Lowercase}/u.test(text[index + stop.length] ?? "");
    if (!shortened && !runsOn) yield index + stop.length;
  }
  for (const { 0: line, index } of between(LINE_APART, text, first, last)) {
    yield* [index, index + line.length];
  }
}

function between(pattern, text, first, last) {
  pattern.lastIndex = Math.max(0, first);
  return [...text.slice(0, last).matchAll(pattern)];
}

function afterASpace(text, start, end) {
  return start + text.slice(start, end).indexOf(" ") + 1;
}
