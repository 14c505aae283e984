// Search and filters. Only a page of matching rows is in the document at a time, so a huge report stays quick.
const PAGE = 600;

const query = /** @type {HTMLInputElement} */ (element("query"));
const outcome = /** @type {HTMLSelectElement} */ (element("outcome"));
const level = /** @type {HTMLSelectElement} */ (element("level"));
const results = /** @type {HTMLDetailsElement} */ (element("results"));
const laterRows = /** @type {HTMLTemplateElement} */ (element("later-rows"));
const rows = [...all(element("rows"), "tr"), ...all(laterRows.content, "tr")];
/** @type {Map<Element, string>} */
const texts = new Map();
let matches = rows;
let shown = PAGE;

/** @param {string} id */
function element(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/** @param {ParentNode} parent @param {string} selector */
function all(parent, selector) {
  return /** @type {HTMLElement[]} */ ([...parent.querySelectorAll(selector)]);
}

/** @param {string} text */
function fold(text) {
  return text.normalize().toLowerCase();
}

/** @param {Element} node */
function textOf(node) {
  const text = texts.get(node) ?? fold(node.textContent ?? "");
  texts.set(node, text);
  return text;
}

/** @param {HTMLElement} node */
function isSelected(node) {
  return ["", node.dataset.outcome].includes(outcome.value) && ["", node.dataset.level].includes(level.value);
}

function showRows() {
  element("rows").replaceChildren(...matches.slice(0, shown));
  element("more").hidden = matches.length <= shown;
  element("count").textContent = `${matches.length} of ${rows.length} results`;
}

/** @param {HTMLElement} card @param {string[]} words */
function filterCard(card, words) {
  const heading = textOf(all(card, "summary")[0]);
  const findings = all(card, ".finding");
  for (const finding of findings) {
    finding.hidden = !words.every((word) => heading.includes(word) || textOf(finding).includes(word));
  }
  for (const rest of all(card, ".rest")) {
    rest.hidden = all(rest, ".finding").every((finding) => finding.hidden);
    rest.toggleAttribute("open", words.length > 0);
  }
  card.hidden = !isSelected(card) || findings.every((finding) => finding.hidden);
}

function filter() {
  const words = fold(query.value).split(/\s+/).filter(Boolean);
  const isFiltered = words.length > 0 || outcome.value !== "" || level.value !== "";
  const cards = all(document, ".card");
  cards.forEach((card) => filterCard(card, words));
  all(document, "#failures").forEach((section) => (section.hidden = cards.every((card) => card.hidden)));
  all(document, ".aside").forEach((aside) => (aside.hidden = isFiltered));
  matches = rows.filter((row) => isSelected(row) && words.every((word) => textOf(row).includes(word)));
  shown = PAGE;
  results.open ||= isFiltered;
  showRows();
}

element("filters").hidden = false;
element("filters").addEventListener("input", filter);
element("more").addEventListener("click", () => {
  shown += PAGE;
  showRows();
});
document.querySelector('a[href="#results"]')?.addEventListener("click", () => (results.open = true));
document.addEventListener("keydown", (event) => {
  if (event.key === "/" && event.target !== query) {
    event.preventDefault();
    query.focus();
  }
});
showRows();
