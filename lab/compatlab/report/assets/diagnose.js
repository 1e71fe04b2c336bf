// The box for a pasted error. It scores the clues of analyse/diagnose.py, as that module does.

/** Python's spelling of flags, named groups and anchors, in JavaScript's. */
function regexOf(pattern) {
  const [, flags = "", rest] = pattern.match(/^(?:\(\?([a-z]+)\))?(.*)$/s);
  const source = rest
    .replace(/\\./gs, (escape) => ({ "\\A": "^", "\\Z": "$" })[escape] ?? escape)
    .replaceAll("(?P<", "(?<")
    .replace(/\(\?P=(\w+)\)/g, "\\k<$1>");
  try {
    return new RegExp(source, flags.replace(/[^is]/g, ""));
  } catch {
    return null;
  }
}

/** The names of the cases that the text points to, best first. */
function diagnose(text, { noise, clues }) {
  const squeezed = noise.reduce((rest, [pattern, put]) => rest.replace(new RegExp(pattern, "gm"), put), text);
  const scores = new Map();
  for (const [name, pattern, decisive] of clues) {
    const found = regexOf(pattern)?.exec(squeezed);
    if (!found) continue;
    const [count, length] = scores.get(name) ?? [0, 0];
    scores.set(name, [count + decisive, length + found[0].length]);
  }
  const named = [...scores].filter(([, [count]]) => count > 0);
  return named.sort(([, a], [, b]) => b[0] - a[0] || b[1] - a[1]).map(([name]) => name);
}

function matchCard(name, stories) {
  const prose = (text) => text.split(/`([^`]+)`/).map((piece, at) => (at % 2 ? el("code", {}, piece) : piece));
  const [, cause, workaround] = stories.find(([each]) => each === name);
  const line = (label, text) => text && el("p", {}, el("strong", {}, `${label}. `), prose(text));
  const link = el("a", { href: caseLink(name) }, lab.cases.get(name).title);
  const title = el("h3", {}, link, " ", el("code.muted", {}, name));
  return el("div.card", { "data-case": name }, title, line("Cause", cause), line("Workaround", workaround));
}

function startDiagnose() {
  byId("pasted").addEventListener("input", async () => {
    const data = await load("clues");
    const text = byId("pasted").value;
    const cards = data ? diagnose(text, data).map((name) => matchCard(name, data.stories)) : [];
    const none = data ? "No case here is known to fail like that." : "Reload this page: it is out of date.";
    if (!cards.length && text.trim()) cards.push(el("p.muted", {}, none));
    byId("diagnosis").replaceChildren(...cards);
  });
}
