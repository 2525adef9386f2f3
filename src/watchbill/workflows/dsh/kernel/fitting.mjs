// The inputs of the calls to make in place of one. The engine does not say why a call failed, so
// unlike `fitting.py` these are never asked again for something smaller.

import { wholeSentence } from "./sentences.mjs";
import { cut, jsonLine, length, narrowed } from "./text.mjs";

const PART_SIZE = 24_000;
const PIECE_SIZE = 1000;

const sizeOf = (value) => length(jsonLine(value));

export const thin_evidence = (inputs) => [inputs];

/** Parts of about equal size, which together have all of `paragraphs`. */
export function read_in_parts(inputs) {
  if (sizeOf(inputs.paragraphs) <= PART_SIZE) return [inputs];
  const pieces = inputs.paragraphs.flatMap((paragraph) => [...piecesOf(paragraph)]);
  const total = pieces.reduce((sum, piece) => sum + sizeOf(piece), 0);
  const parts = Array.from({ length: Math.ceil(total / PART_SIZE) }, () => []);
  let before = 0;
  for (const piece of pieces) {
    const middle = before + Math.floor(sizeOf(piece) / 2);
    parts[Math.floor((middle * parts.length) / total)].push(piece);
    before += sizeOf(piece);
  }
  return parts.filter((part) => part.length).map((paragraphs) => ({ ...inputs, paragraphs }));
}

/** A long paragraph, cut between sentences. Each piece keeps the paragraph's id. */
function* piecesOf(paragraph) {
  const text = narrowed(paragraph.text);
  let start = 0;
  while (text.length - start > 2 * PIECE_SIZE) {
    const least = start + PIECE_SIZE;
    const end = Math.max(wholeSentence(text, least, least + 1)[1], least);
    yield { ...paragraph, text: cut(paragraph.text, start, end) };
    start = end;
  }
  if (start < text.length) yield { ...paragraph, text: cut(paragraph.text, start) };
}
