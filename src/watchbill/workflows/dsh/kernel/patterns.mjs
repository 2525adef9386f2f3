// Matching a schema's pattern in time that is linear in the text, as RE2 does for Python.
//
// JavaScript's own matcher backtracks, so `(a+)+$` could hang DSH on forty characters. Here a
// pattern becomes an automaton whose paths are all followed at once. JavaScript only says whether
// one character or one position fits. The compiler has seen to it that the syntax is sound.

const TOKEN = new RegExp(
  [
    String.raw`\\u[dD][89abAB]\w\w\\u[dD][c-fC-F]\w\w|\\u\w{4}|\\x\w\w|\\[pP]\{\w+\}|\\.`,
    String.raw`\[(?:\\.|[^\]\\])*\]`,
    String.raw`(?:[*+?]|\{\d+(?:,\d*)?\})\??`,
    String.raw`\(\?:|.`,
  ].join("|"),
  "gsu",
);
const POSITIONS = new Set(["^", "$", "\\b", "\\B"]);
const COUNTS = { "*": [0, Infinity], "+": [1, Infinity], "?": [0, 1] };
const END = {};
const compiled = new Map();

/** Whether the pattern is found in the text. `spend` is told of the work, and may throw. */
export function matches(pattern, text, spend) {
  if (!compiled.has(pattern)) compiled.set(pattern, choice(tokensOf(pattern).reverse())(END));
  const start = compiled.get(pattern);
  let pending = [];
  for (let at = 0; at <= text.length; at += text.codePointAt(at) > 0xffff ? 2 : 1) {
    const [seen, advanced] = [new Set(), []];
    pending.push(start);
    while (pending.length) {
      const state = pending.pop();
      if (state === END) return true;
      if (seen.has(state)) continue;
      seen.add(state);
      if (state.test) {
        state.test.lastIndex = at;
        if (state.test.test(text)) (state.isPosition ? pending : advanced).push(state.next);
      } else for (const way of state.ways) pending.push(way);
    }
    spend(seen.size);
    pending = advanced;
  }
  return false;
}

function tokensOf(pattern) {
  // RE2 lets any punctuation be escaped, and JavaScript only some.
  const asCode = (escape, sign) => (sign ? `\\x${sign.charCodeAt(0).toString(16)}` : escape);
  return pattern.replace(/\\(?:([ -/:-@[-`{-~])|.)/g, asCode).match(TOKEN) ?? [];
}

// Each of these takes tokens off the end of a list. It gives a function that makes the states of
// that part from the state that follows it, so a part that is repeated can be made many times.

function choice(tokens) {
  const branches = [[]];
  for (let token = tokens.pop(); token !== undefined && token !== ")"; token = tokens.pop()) {
    const parts = branches.at(-1);
    if (token === "|") branches.push([]);
    else if (token.startsWith("(")) parts.push(choice(tokens));
    else if ("*+?{".includes(token[0])) parts.push(repeated(parts.pop(), token));
    else parts.push(single(token));
  }
  return (next) => ({
    ways: branches.map((parts) => parts.reduceRight((rest, part) => part(rest), next)),
  });
}

function single(token) {
  const [test, isPosition] = [new RegExp(token, "uy"), POSITIONS.has(token)];
  return (next) => ({ test, isPosition, next });
}

function repeated(part, token) {
  const [least, most] = COUNTS[token[0]] ?? bounds(token);
  return (next) => {
    let state = next;
    if (most === Infinity) {
      state = { ways: [next] };
      state.ways.push(part(state));
    } else for (let made = least; made < most; made++) state = { ways: [part(state), next] };
    for (let made = 0; made < least; made++) state = part(state);
    return state;
  };
}

function bounds(token) {
  const [least, most = least] = token.match(/[\d,]+/)[0].split(",");
  return [Number(least), most === "" ? Infinity : Number(most)];
}
