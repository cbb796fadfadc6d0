// A schema's pattern is its server's, and the browser's matcher backtracks and cannot be stopped.
// So a pattern is tried only where the most that it can cost is small. Any other is left to the server.

const maxPatternLength = 1000;
const maxSteps = 1e6;

/** Each match is an escape, a class, the start of a group, a counted repeat, or one character. */
const tokens = /\\[pPu]\{[^}]*\}|\\.|\[(?:\\.|[^\]\\])*\]|\(\??|\{\d+(?:,\d*)?\}|./gsu;

/** repeatsOf returns how seldom and how often a quantifier lets something repeat. */
function repeatsOf(token: string): [number, number] | undefined {
  if (token === "?") return [0, 1];
  if (token === "*") return [0, Infinity];
  if (token === "+") return [1, Infinity];
  const [, least, comma, most] = /^\{(\d+)(,?)(\d*)\}$/.exec(token) ?? [];
  if (least === undefined) return undefined;
  return [Number(least), comma ? Number(most || Infinity) : Number(least)];
}

/** mostSteps multiplies the choices that a matcher has. It gives no bound for a repeated group or a backreference. */
function mostSteps(pattern: string, length: number): number {
  const parts: string[] = pattern.match(tokens) ?? [];
  const isAnchored = parts[0] === "^" && !parts.includes("|");
  let ways = isAnchored ? 1 : length + 1;
  parts.forEach((token, i) => {
    const [least, most] = repeatsOf(token) ?? [1, 1];
    if (/^\\[1-9k]/.test(token) || (most > 1 && parts[i - 1] === ")")) ways = Infinity;
    else if (token === "|") ways *= 2;
    else if (most > least) ways *= Math.min(most - least, length) + 1;
  });
  return ways * (pattern.length + length);
}

/** breaksPattern is false, too, for a pattern that could be slow or is of another dialect. */
export function breaksPattern(text: string, pattern: string): boolean {
  if (pattern.length > maxPatternLength || mostSteps(pattern, Math.max(text.length, 1)) > maxSteps) return false;
  try {
    return !new RegExp(pattern, "u").test(text);
  } catch {
    return false;
  }
}
