// Sorting and filtering. Without scripts, the tables are whole and in their first order.
const MICROSECONDS = {us: 1, "µs": 1, "μs": 1, ms: 1e3, s: 1e6};
const EXAMPLES = {time: "> 1 ms", number: "> 1", text: "contains"};
const inOrder = new Intl.Collator("en", {numeric: true}).compare;

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

// Only what a cell shows counts, not what opens beneath it.
const textOf = cell => cell.querySelector("summary, span")?.textContent ?? "";
const keyOf = cell => cell.dataset.key ?? textOf(cell);
const choicesOf = cell => cell.dataset.key?.split(";") ?? [textOf(cell)];

// A test for a bound such as "< 0.9" or "> 2 ms", or null if the text is no bound.
function bound(text, kind) {
  const [, sign, digits, unit] = text.match(/^([<>]=?)?\s*(\d*\.?\d+(?:e-?\d+)?)\s*(\S*)$/) ?? [];
  const limit = digits * (kind === "time" ? MICROSECONDS[unit] : /^[x×%]?$/.test(unit) ? 1 : NaN);
  if (Number.isNaN(limit)) return null;
  const holds = {"<": x => x < limit, "<=": x => x <= limit, ">": x => x > limit}[sign] ?? (x => x >= limit);
  return cell => keyOf(cell) !== "" && holds(Number(keyOf(cell)));
}

// A column's control, and a function that gives the test that it stands for just now.
function filterFor(heading, rows) {
  const kind = heading.className;
  if (kind === "choice" || kind === "count") {
    const values = new Set(rows.flatMap(row => choicesOf(row.cells[heading.cellIndex])));
    const options = [...values].filter(Boolean).sort(inOrder).map(value => new Option(value, value));
    const control = element("select", {}, new Option("all", ""), ...options);
    return {control, test: () => cell => choicesOf(cell).includes(control.value)};
  }
  const control = element("input", {type: "search", placeholder: EXAMPLES[kind]});
  const typed = () => control.value.trim().toLowerCase();
  const contains = () => cell => textOf(cell).toLowerCase().includes(typed());
  return {control, test: kind === "text" ? contains : () => bound(typed(), kind)};
}

// The search matches whole words of names and choices, so "16" finds no time or interval.
function wordsOf(row) {
  const named = [...row.cells].filter(cell => !cell.matches(".time, .number"));
  const text = named.map(textOf).join(" ").toLowerCase();
  return new Set([...text.split(/[\s,;]+/), ...text.split(/[\s,;:/]+/).filter(isNaN)]);
}

function enliven(table) {
  const body = table.tBodies[0];
  const rows = [...body.rows];
  const headings = [...table.tHead.rows[0].cells];
  const names = headings.map(heading => heading.textContent);
  const words = new Map(rows.map(row => [row, wordsOf(row)]));
  const filters = headings.map(heading => filterFor(heading, rows));
  const search = element("input", {type: "search", placeholder: "words, or -word"});
  const orders = names.flatMap((name, at) => [
    new Option(`${name}, ascending`, at + 1), new Option(`${name}, descending`, -at - 1)]);
  const order = element("select", {}, new Option("default", 0), ...orders);
  const count = element("output");
  const more = element("button", {textContent: "Show all"});
  let limit = Number(table.dataset.first);

  function kept() {
    const wanted = search.value.toLowerCase().split(/[\s,;]+/).filter(word => word && word !== "-");
    const tests = wanted.map(word => row =>
      word.startsWith("-") ? !words.get(row).has(word.slice(1)) : words.get(row).has(word));
    filters.forEach(({control, test}, at) => {
      const holds = control.value && test();
      control.ariaInvalid = holds === null;
      if (holds) tests.push(row => holds(row.cells[at]));
    });
    return rows.filter(row => tests.every(test => test(row)));
  }

  function sorted(some) {
    const at = Math.abs(order.value) - 1, sign = Math.sign(order.value);
    headings.forEach((heading, own) => {
      heading.ariaSort = own !== at ? null : sign > 0 ? "ascending" : "descending";
    });
    if (!sign) return some;
    const keys = new Map(some.map(row => [row, keyOf(row.cells[at])]));
    const compare = headings[at].matches(".time, .number") ? (a, b) => a - b : inOrder;
    // An empty cell comes last either way.
    return some.sort((a, b) => !keys.get(a) - !keys.get(b) || sign * compare(keys.get(a), keys.get(b)));
  }

  function show() {
    const found = sorted(kept()), shown = new DocumentFragment();
    for (const row of found.slice(0, limit)) {
      names.forEach((name, at) => { row.cells[at].dataset.label = name; });
      shown.append(row);
    }
    body.replaceChildren(shown);
    more.hidden = found.length <= limit;
    const matching = found.length < rows.length ? ` that match, of ${rows.length}` : "";
    count.value = `${more.hidden ? "" : `The first ${limit} of `}${found.length} rows${matching}`;
  }

  headings.forEach((heading, at) => {
    const onclick = () => { order.value = Number(order.value) === at + 1 ? -at - 1 : at + 1; show(); };
    heading.replaceChildren(element("button", {textContent: names[at], onclick}));
  });
  more.onclick = () => { limit = Infinity; show(); };
  const controls = [["Search", search], ...filters.map(({control}, at) => [names[at], control]), ["Sort by", order]];
  const labels = controls.map(([name, control]) => element("label", {}, name, Object.assign(control, {name})));
  const panel = {className: "filters", open: matchMedia("(min-width: 44rem)").matches, oninput: show};
  panel.onchange = event => event.target.matches("select") && show();
  table.parentNode.before(element("details", panel, element("summary", {}, "Filter and sort"), element("div", {}, ...labels)));
  table.parentNode.after(element("div", {className: "tail"}, count, more));
  table.classList.add("cards");
  show();
}

document.querySelectorAll("table.listing").forEach(enliven);
