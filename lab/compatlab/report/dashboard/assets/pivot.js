// Filters cells and arranges them in rows and columns. Nothing here touches the page.

const SURPRISES = new Set(["unexpected", "changed", "fixed", "differs"]);
const FILTER = "is.";

function filterCells(cells, view) {
  const phrase = (view.get("q") ?? "").toLowerCase().trim();
  const has = (cell, word) => cell.text.includes(word) || cell.facts.includes(word);
  // A pasted error, such as "is not supported", holds words that would be operators.
  const pasted = /\s(and|or|not)\s/.test(` ${phrase} `) && phrase.includes(" ") && cells.some((cell) => cell.text.includes(phrase));
  const alternatives = pasted ? [[[phrase, true]]] : alternativesOf(phrase);
  const tests = [(cell) => alternatives.some((each) => each.every(([word, wanted]) => has(cell, word) === wanted))];
  for (const [key, wanted] of view) {
    if (key === "status" || key === "verdict") tests.push((cell) => cell.appearance[key] === wanted);
    if (key === "surprises") tests.push((cell) => SURPRISES.has(cell.appearance.tone));
    if (key.startsWith(FILTER)) {
      const axis = key.slice(FILTER.length);
      tests.push((cell) => cell.where[axis]?.value === wanted);
    }
  }
  return cells.filter((cell) => tests.every((test) => test(cell)));
}

/** Reads `a b or not c` as `-k` does. An operator that has no word yet is ignored, as it is being typed. */
function alternativesOf(text) {
  const alternatives = [[]];
  let wanted = true;
  for (const word of text.replaceAll("==", "=").split(/\s+/).filter(Boolean)) {
    if (word === "or") alternatives.push([]);
    else if (word === "not") wanted = !wanted;
    else if (word !== "and") {
      alternatives.at(-1).push([word, wanted]);
      wanted = true;
    }
  }
  const whole = alternatives.filter((each) => each.length);
  return whole.length ? whole : [[]];
}

function searchText(cell) {
  const id = cell.id.includes("%") ? `${cell.id} ${decoded(cell.id)}` : cell.id;
  const { title } = lab.cases.get(cell.case);
  return `${id} ${cell.host} ${cell.signature} ${cell.appearance.label} ${title}`.toLowerCase();
}

/** Orders cells along some axes. Those that lack an axis come last. */
function along(axes) {
  const rank = (cell, axis) => cell.where[axis]?.rank ?? Number.MAX_SAFE_INTEGER;
  return (a, b) => {
    for (const axis of axes) {
      const difference = rank(a, axis) - rank(b, axis);
      if (difference) return difference;
    }
    return 0;
  };
}

function placeKey(cell, axes) {
  let key = "";
  for (const axis of axes) key += `${cell.where[axis]?.rank},`;
  return key;
}

/** Numbers each cell's row and column. Filters leave these as they are. */
function placeCells(cells, layout) {
  const number = (field, keyOf, order) => {
    const groups = [...groupBy(cells, keyOf).values()].sort(([a], [b]) => order(a, b));
    groups.forEach((group, at) => group.forEach((cell) => (cell[field] = at)));
  };
  const down = along(layout.rows);
  const rowKey = (cell) => `${cell.subjectAt}:${placeKey(cell, layout.rows)}`;
  number("row", rowKey, (a, b) => a.subjectAt - b.subjectAt || down(a, b));
  number("column", (cell) => placeKey(cell, layout.columns), along(layout.columns));
}

/** Rows and columns, each given by its cells. Cells that lack an axis get a column of their own. */
function pivot(cells) {
  const by = (field) => [...groupBy(cells, (cell) => cell[field]).values()].sort(([a], [b]) => a[field] - b[field]);
  return { rows: by("row"), columns: by("column") };
}

const isVague = (part) => part?.value === "system" || part?.value === "latest";

/** What `system` or `latest` stands for, if it is the same in all these cells. */
function meaningOf(cells, axis) {
  const meanings = new Set(cells.map((cell) => cell.where[axis]?.meaning).filter(Boolean));
  return meanings.size === 1 ? [...meanings][0] : null;
}
