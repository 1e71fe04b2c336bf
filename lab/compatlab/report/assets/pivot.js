// Filters cells and arranges them in rows and columns. Nothing here touches the page.

const SURPRISES = new Set(["unexpected", "changed", "fixed"]);
const FILTER = "is.";

function filterCells(cells, view) {
  const words = (view.get("q") ?? "").toLowerCase().split(/\s+/).filter(Boolean);
  const tests = words.map((word) => (cell) => searchText(cell).includes(word));
  for (const [key, wanted] of view) {
    if (key === "status" || key === "verdict") tests.push((cell) => cell.look[key] === wanted);
    if (key === "surprises") tests.push((cell) => SURPRISES.has(cell.look.tone));
    if (key.startsWith(FILTER)) {
      const axis = key.slice(FILTER.length);
      tests.push((cell) => cell.where[axis]?.value === wanted);
    }
  }
  return cells.filter((cell) => tests.every((test) => test(cell)));
}

function searchText(cell) {
  const { title } = lab.cases.get(cell.case);
  cell.text ??= [decoded(cell.id), cell.host, cell.signature, cell.look.label, title].join(" ").toLowerCase();
  return cell.text;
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

const rowKey = (cell, layout) => `${cell.subjectAt}:${placeKey(cell, layout.rows)}`;

/** Each column is given by one of its cells, and each row by all of its cells. */
function pivot(cells, layout) {
  const columns = [...groupBy(cells, (cell) => placeKey(cell, layout.columns)).values()];
  const rows = [...groupBy(cells, (cell) => rowKey(cell, layout)).values()];
  const down = along(layout.rows);
  return {
    columns: columns.map(([first]) => first).sort(along(layout.columns)),
    rows: rows.sort(([a], [b]) => a.subjectAt - b.subjectAt || down(a, b)),
  };
}
