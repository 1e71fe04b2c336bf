// The view lives in the address, so that every view has a link.

let view = new Map();
const watchers = [];
const kept = { ...history.state };

function decoded(text) {
  try {
    return decodeURIComponent(text);
  } catch {
    return text;
  }
}

/** A link may hold a cell's id bare or as `cell=ID`, and encoded once more or not. */
function parseView(hash) {
  const text = hash.replace(/^#/, "");
  if (/^[^=&]+(\/|%2F)[^=&]+(\[|%5B)/i.test(text)) return new Map([["cell", decoded(text)]]);
  const pairs = text.split("&").filter((pair) => pair.includes("="));
  return new Map(pairs.map((pair) => pair.split(/=(.*)/s, 2).map(decoded)));
}

function viewHash(entries) {
  const encode = (text) => encodeURIComponent(text).replace(/%2F|%2C|%3D/g, decodeURIComponent);
  return "#" + [...entries].map(([key, value]) => `${encode(key)}=${encode(value)}`).join("&");
}

const cellHash = (cell) => viewHash([["cell", cell.id], ["host", cell.host]]);

/** The view less the open cell and the choice of tests: the matrix's filters and its layout. */
const viewSettings = () => [...view].filter(([key]) => !["cell", "host", "test", "tests", "show"].includes(key));
const choosesTests = () => view.has("tests") || view.has("show");

/** Sets keys of the view, and drops those set to null. Back undoes it, unless `amend` joins it to the last change. */
function changeView(changes, { amend = false } = {}) {
  const next = new Map(view);
  for (const [key, value] of Object.entries(changes)) {
    if (value == null) next.delete(key);
    else next.set(key, value);
  }
  if (viewHash(next) === viewHash(view)) return;
  const address = next.size ? viewHash(next) : location.href.split("#")[0];
  history[amend ? "replaceState" : "pushState"](kept, "", address);
  showView(next);
}

/** Saves a value in the browser's history, where Back finds it and no link shows it. */
function keepForBack(key, value) {
  kept[key] = value;
  history.replaceState(kept, "");
}

const keptForBack = (key) => kept[key];

/** Shows what the address names. A link that was just followed also scrolls there; Back and Forward do not. */
function followAddress() {
  const followed = history.state === null;
  history.replaceState(kept, "");
  showView(parseView(location.hash));
  if (!followed) return;
  const target = byId(choosesTests() ? "tests" : viewSettings().length ? "matrix" : location.hash.slice(1) || null);
  target?.scrollIntoView();
}

function showView(next) {
  view = next;
  for (const watcher of watchers) watcher();
}

/** The cell that the view names: on its host, or else on the host where it fares worst. */
function viewedCell() {
  const id = view.get("cell");
  if (!id) return undefined;
  let found = lab.cells.filter((cell) => cell.id === id);
  if (!found.length) found = lab.cells.filter((cell) => decoded(cell.id) === id);
  if (view.has("host")) return found.find((cell) => cell.host === view.get("host"));
  return found.sort(byUrgency)[0];
}
