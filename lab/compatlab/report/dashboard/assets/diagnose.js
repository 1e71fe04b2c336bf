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

/** A function that gives the words of the text that a search matches, or null. */
function finderIn(text, noise) {
  const spaced = noise.reduce((rest, [pattern, put]) => rest.replace(new RegExp(pattern, "gm"), put), text);
  const squeezed = spaced.replaceAll(" ", "");
  const lower = squeezed.toLowerCase();
  return ([pattern, keepsSpaces, needs]) => {
    const found = lower.includes(needs) && regexOf(pattern)?.exec(keepsSpaces ? spaced : squeezed)?.[0];
    if (!found) return null;
    const letters = [...found.replaceAll(" ", "")].slice(0, 200);
    const withSpaces = letters.map((letter) => letter.replace(/[\\.^$*+?{}[\]|()]/, "\\$&")).join(" ?");
    return spaced.match(withSpaces)?.[0] ?? found;
  };
}

/** The cases that the text points to, best first, each with its strongest clue. */
function diagnose(text, { noise, clues }) {
  const STRONG = 2;
  const find = finderIn(text, noise);
  const found = clues
    .map(([name, searches, strength, doubt, cause, unless, test]) => ({ name, words: searches.map(find), strength, doubt, cause, unless, test }))
    .filter(({ words, unless }) => words.every(Boolean) && !(unless && find(unless)));
  const matches = [...groupBy(found, (clue) => clue.name).values()].map((own) => {
    const best = own.reduce((a, b) => (b.strength > a.strength ? b : a));
    const words = [...new Set(own.filter((clue) => clue.strength === best.strength).flatMap((clue) => clue.words))];
    return {
      ...best,
      matched: words.filter((each) => !words.some((other) => other !== each && other.includes(each))),
      tests: [...new Set(own.filter((clue) => clue.test && clue.strength).map((clue) => clue.test))],
      reason: own.find((clue) => clue.cause)?.cause,
      strong: own.filter((clue) => clue.strength === STRONG).length,
      length: own.flatMap((clue) => clue.words).join("").length,
    };
  });
  const named = matches.filter((match) => match.strength);
  return named.sort((a, b) => b.strength - a.strength || b.strong - a.strong || b.length - a.length);
}

function matchCard({ name, matched, doubt, cause, reason, tests }, stories) {
  const prose = (text) => text?.split(/`([^`]+)`/).map((piece, at) => (at % 2 ? el("code", {}, piece) : piece));
  const [, usualCause, workaround] = stories.find(([each]) => each === name);
  const line = (label, content) => content && el("p", {}, el("strong", {}, `${label}. `), content);
  const link = el("a", { href: caseLink(name) }, lab.cases.get(name).title);
  return el(
    "div.card",
    { "data-case": name, "data-strength": doubt ? "weak" : "strong" },
    el("h3", {}, link, " ", el("code.muted", {}, name)),
    line("Weak match", doubt),
    line("Matched", matched.map((words, at) => [at > 0 && ", ", el("code", {}, words)])),
    line("Seen in", tests.length && tests.map((id, at) => [at > 0 && ", ", el("a", { href: viewHash([["tests", id]]) }, id)])),
    line(doubt ? "Possible cause" : "Cause", prose(cause || usualCause || reason)),
    line("Workaround", !(doubt && cause) && prose(workaround)),
  );
}

async function showDiagnosis() {
  const data = byId("pasted").value.trim() && (await load("clues"));
  const text = byId("pasted").value;
  const cards = data ? diagnose(text, data).map((match) => matchCard(match, data.stories)) : [];
  if (!cards.length && text.trim()) {
    cards.push(data ? el("p.muted", {}, "No case here is known to fail like that.") : loadFailure("the known errors"));
  }
  byId("diagnosis").replaceChildren(...cards);
}

function startDiagnose() {
  const box = byId("pasted");
  box.addEventListener("input", () => {
    showDiagnosis();
    keepForBack("pasted", box.value);
  });
  // After Back, the browser may put the text back late or not at all, and sends no input event.
  addEventListener("pageshow", () => {
    box.value ||= keptForBack("pasted") ?? "";
    showDiagnosis();
  });
}
