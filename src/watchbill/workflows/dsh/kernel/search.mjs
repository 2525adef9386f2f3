// Finding the sentence that a quote comes from, in a whole material.

import { findQuote } from "./quotes.mjs";
import { wholeSentence } from "./sentences.mjs";
import { cut, oneLine } from "./text.mjs";

const MOST_MATCHES = 50;

const lettersOf = (text) => text.normalize("NFKD").replace(/[^\p{L}\p{N}]|ʼ/gu, "");

export class Search {
  #paragraphs;
  #letters;

  constructor(paragraphs) {
    this.#paragraphs = paragraphs;
  }

  within(id, quote) {
    const named = this.#paragraphs.filter((each) => each.id === id);
    return best(named, quote);
  }

  /** Only paragraphs that have the quote's letters in its order are searched closely. */
  anywhere(quote) {
    this.#letters ??= this.#paragraphs.map(({ text }) => lettersOf(text));
    const letters = lettersOf(quote);
    const likely = this.#paragraphs.filter((_, at) => this.#letters[at].includes(letters));
    return best(likely, quote);
  }
}

/** Whether there is one passage, or they all say the same. */
export const agree = (passages) => new Set(passages.map(({ text }) => oneLine(text))).size === 1;

/** The passages of which the quote is the whole, if there are any, and else all. */
function best(paragraphs, quote) {
  const distinct = new Map();
  let count = 0;
  for (const passage of passagesIn(paragraphs, quote)) {
    distinct.set(`${passage.paragraph.id} ${passage.start}`, passage);
    if (++count === MOST_MATCHES) break;
  }
  const passages = [...distinct.values()];
  const whole = passages.filter(({ text }) => lettersOf(text) === lettersOf(quote));
  return whole.length ? whole : passages;
}

function* passagesIn(paragraphs, quote) {
  for (const paragraph of paragraphs) {
    for (const span of findQuote(paragraph.text, quote)) {
      const [start, end] = wholeSentence(paragraph.text, ...span);
      yield { paragraph, start, end, text: cut(paragraph.text, start, end) };
    }
  }
}
