// Finding a quote in its paragraph: its tokens are a run of the paragraph's, which cuts no word.

import { Tokenised } from "./tokens.mjs";

let latest = {}; // A material's quotes tend to come from the same paragraph.

/** The first `[start, end]` at which the paragraph says the quote, in code points, or null. */
export function locate_quote({ paragraph, quote }) {
  return findQuote(paragraph, quote).next().value ?? null;
}

/** Each span at which the paragraph says the quote. One may come twice. */
export function* findQuote(paragraph, quote) {
  if (latest.paragraph !== paragraph) latest = { paragraph, source: new Tokenised(paragraph) };
  const { source } = latest;
  const quoted = new Tokenised(quote);
  const words = source.words();
  for (const joined of [new Set([...quoted.words()].filter((w) => words.has(w))), new Set()]) {
    const wanted = quoted.tokens(joined).map(({ text }) => text);
    if (!wanted.length) return;
    const tokens = source.tokens(joined);
    for (const first of occurrences(tokens, wanted)) {
      const [{ start }, { end }] = [tokens[first], tokens[first + wanted.length - 1]];
      if (source.canCut(start) && source.canCut(end)) yield source.originalSpan(start, end);
    }
  }
}

/** Every index at which the needle starts. Knuth-Morris-Pratt is linear on repetitive text. */
function* occurrences(tokens, needle) {
  const fallback = [0];
  function advance(matched, text) {
    while (matched && text !== needle[matched]) matched = fallback[matched - 1];
    return text === needle[matched] ? matched + 1 : 0;
  }
  for (const text of needle.slice(1)) fallback.push(advance(fallback.at(-1), text));

  let matched = 0;
  for (const [index, { text }] of tokens.entries()) {
    matched = advance(matched, text);
    if (matched === needle.length) {
      yield index + 1 - matched;
      matched = fallback.at(-1);
    }
  }
}
