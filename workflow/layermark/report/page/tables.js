// Sorting and filtering. Without scripts, the tables are whole and in their first order.
const PAGE = 200;  // more rows than this are slow to lay out

function element(tag, properties) {
  return Object.assign(document.createElement(tag), properties);
}

function enliven(table) {
  const body = table.tBodies[0];
  const rows = [...body.rows];
  const texts = new Map(rows.map(row => [row, [...row.cells].map(cell => cell.textContent).join(" ").toLowerCase()]));
  const filter = element("input", {type: "search", placeholder: "Words that a row has, or -lacks", ariaLabel: "Filter"});
  const count = element("output");
  const more = element("button", {textContent: "Show all"});
  let limit = PAGE;

  function show() {
    const words = filter.value.toLowerCase().split(/\s+/).filter(word => word && word !== "-");
    const kept = rows.filter(row => words.every(word =>
      word.startsWith("-") ? !texts.get(row).includes(word.slice(1)) : texts.get(row).includes(word)));
    const shown = new DocumentFragment();
    kept.slice(0, limit).forEach(row => shown.append(row));
    body.replaceChildren(shown);
    more.hidden = kept.length <= limit;
    count.value = `${more.hidden ? "" : `The first ${limit} of `}${kept.length} rows`;
  }

  function sort(heading) {
    const sign = heading.ariaSort === "ascending" ? -1 : 1;
    const isNumber = heading.classList.contains("number");
    const keyOf = cell => isNumber ? cell.dataset.key : cell.textContent;
    const keys = new Map(rows.map(row => [row, keyOf(row.cells[heading.cellIndex])]));
    const order = isNumber ? (a, b) => a - b : new Intl.Collator("en", {numeric: true}).compare;
    // An empty cell comes last either way.
    rows.sort((a, b) => !keys.get(a) - !keys.get(b) || sign * order(keys.get(a), keys.get(b)));
    for (const other of heading.parentNode.cells) other.ariaSort = null;
    heading.ariaSort = sign > 0 ? "ascending" : "descending";
    show();
  }

  for (const heading of table.tHead.rows[0].cells) {
    heading.replaceChildren(element("button", {textContent: heading.textContent}));
    heading.onclick = () => sort(heading);
  }
  filter.oninput = () => { limit = PAGE; show(); };
  more.onclick = () => { limit = Infinity; show(); };
  const controls = element("div", {className: "controls"});
  controls.append(filter, count, more);
  table.parentNode.before(controls);
  show();
}

document.querySelectorAll("table.sortable").forEach(enliven);
