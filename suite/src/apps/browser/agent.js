/// <reference lib="dom" />
// The eyes and hands of the test host. It runs in the host page and in the widget, before their own scripts.
(() => {
  const CONTROLS = "button, a, input, textarea, select, summary, [role], [contenteditable]";
  const FIELDS = "input, textarea, select, [contenteditable]";
  /** @type {(payload: string) => void} */
  const report = Reflect.get(window, "__assayReport");
  const frame = () => /** @type {HTMLIFrameElement} */ (document.querySelector("iframe"));
  /** @param {string | null | undefined} text */
  const tidy = (text) => (text ?? "").replace(/\s+/g, " ").trim();

  // Charts animate on a canvas, which shows only in their asking for frames.
  const nextFrame = window.requestAnimationFrame.bind(window);
  let framesAsked = 0;
  window.requestAnimationFrame = (draw) => (framesAsked++, nextFrame(draw));
  /** Resolves once what has been posted so far is handled and drawn. */
  const idle = () => new Promise((resolve) => {
    nextFrame(() => nextFrame(() => setTimeout(resolve)));
    setTimeout(resolve, 250);
  });

  if (window === window.top) {
    window.addEventListener("message", (event) => {
      if (event.source === document.querySelector("iframe")?.contentWindow) report(JSON.stringify({ said: event.data }));
    });
  } else {
    if (window.parent === window.top) report("here");
    window.addEventListener("securitypolicyviolation", (event) => {
      report(JSON.stringify({ directive: event.effectiveDirective, address: event.blockedURI }));
    }, true);
  }

  /** The visible elements that match, also within open shadow roots.
   * @param {string} selector @param {ParentNode} root @returns {Element[]} */
  const visible = (selector, root = document) =>
    Array.from(root.querySelectorAll("*")).flatMap((element) => [
      ...(element.matches(selector) && element.checkVisibility({ visibilityProperty: true }) ? [element] : []),
      ...(element.shadowRoot ? visible(selector, element.shadowRoot) : []),
    ]);

  /** @param {Element} element */
  const textOf = (element) => (element instanceof HTMLElement ? element.innerText : element.textContent);

  /** What a person would call an element. @param {Element} element */
  const names = (element) => [
    ...["aria-label", "title", "placeholder", "alt"].map((name) => element.getAttribute(name)),
    ...Array.from(/** @type {HTMLInputElement} */ (element).labels ?? [], textOf),
    element.matches("input[type=submit], input[type=button]") ? element.getAttribute("value") : textOf(element),
  ].map(tidy).filter(Boolean);

  /** By `css=SELECTOR`, or by name: a whole name before a part of one, and a control before any other element.
   * @param {string} target @param {string} kinds */
  const find = (target, kinds) => {
    if (target.startsWith("css=")) return visible(target.slice(4))[0];
    const wanted = tidy(target).toLowerCase();
    /** @param {Element[]} elements @param {(name: string) => boolean} fits */
    const named = (elements, fits) => elements.filter((one) => names(one).some((name) => fits(name.toLowerCase())));
    const [controls, others] = [visible(kinds), kinds === CONTROLS ? visible("body *") : []];
    for (const fits of [(/** @type {string} */ name) => name === wanted, (/** @type {string} */ name) => name.includes(wanted)]) {
      for (const found of [named(controls, fits), named(others, fits)]) {
        const innermost = found.find((one) => !found.some((other) => other !== one && one.contains(other)));
        if (innermost) return innermost instanceof HTMLLabelElement ? (innermost.control ?? innermost) : innermost;
      }
    }
  };

  Reflect.set(window, "__assay", {
    /** @param {{url: string, height: number}} widget */
    show: async ({ url, height }) => {
      if (document.readyState !== "complete") await new Promise((resolve) => window.addEventListener("load", resolve));
      const made = Object.assign(document.createElement("iframe"), { src: url, onload: () => report("loaded") });
      made.setAttribute("sandbox", "allow-scripts allow-same-origin allow-forms");
      made.style.height = `${height}px`;
      document.body.append(made);
    },
    clear: () => document.body.replaceChildren(),
    /** @param {unknown} message */
    post: (message) => frame().contentWindow?.postMessage(message, "*"),
    /** @param {number} height */
    resize: (height) => void (frame().style.height = `${height}px`),
    height: () => frame().offsetHeight,

    idle,
    /** Gives animations up to two seconds to end. */
    still: async () => {
      /** @param {Animation} one */
      const willEnd = (one) => one.playState === "running" && one.effect?.getComputedTiming().endTime !== Infinity;
      for (let before = -1, end = Date.now() + 2000; Date.now() < end; await idle()) {
        if (before === framesAsked && !document.getAnimations().some(willEnd)) break;
        before = framesAsked;
      }
    },
    text: () => tidy([
      document.body?.innerText,
      ...visible("*").flatMap((host) => Array.from(host.shadowRoot?.children ?? []).filter((one) => one.checkVisibility()).map(textOf)),
    ].join(" ")),
    extent: () => Math.ceil(document.documentElement.getBoundingClientRect().height),
    values: () => visible("input, textarea").map((field) => Reflect.get(field, "value")),
    controls: () => visible(CONTROLS).flatMap((element) => names(element).slice(0, 1)),
    buttons: () => visible("button, [role=button]").flatMap(names),
    /** What a change of theme changes. Transitions are taken to their end. */
    looks: () => {
      document.getAnimations().filter((one) => "transitionProperty" in one).forEach((one) => one.finish());
      return [document.documentElement, document.body].filter(Boolean).map((element) => {
        const style = getComputedStyle(element);
        return [style.color, style.backgroundColor, style.colorScheme, element.getAttribute("data-theme")];
      });
    },
    /** The middle of an enabled control, scrolled into view. @param {string} target */
    aim: (target) => {
      const element = find(target, CONTROLS);
      if (!element || element.matches(":disabled")) return null;
      element.scrollIntoView({ block: "nearest", inline: "nearest", behavior: "instant" });
      const box = element.getBoundingClientRect();
      return { x: box.x + box.width / 2, y: box.y + box.height / 2 };
    },
    /** Focuses an enabled field, so that typing replaces what it holds. @param {string} target */
    focus: (target) => {
      const field = find(target, FIELDS);
      if (!(field instanceof HTMLElement) || field.matches(":disabled")) return null;
      field.focus();
      if (field instanceof HTMLInputElement || field instanceof HTMLTextAreaElement) field.select();
      else if (!(field instanceof HTMLSelectElement)) window.getSelection()?.selectAllChildren(field);
      return true;
    },
  });
})();
