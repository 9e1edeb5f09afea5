// Live parts (marked data-live) are swapped whole by htmx. This keeps the reader's place in them,
// says when they have lost contact, and lets the keyboard reach every control.
(() => {
  const SCROLLERS = "[data-keep], .simplebar-content-wrapper";
  const FOCUSABLE = "a, button, summary, [tabindex]";
  const NO_CONTACT = "No contact with the console. This page may be out of date, and keeps trying.";
  const LOGIN_ENDED = "Your login has ended or changed, so this page is no longer updated. Copy what you typed, and reload it.";
  let pressing = false;
  let kept = null;
  let hasInput = false;
  addEventListener("input", () => (hasInput = true));

  const isLive = (event) => event.detail.requestConfig?.elt.hasAttribute("data-live");
  const leadsToLogin = (xhr) => new URL(xhr.responseURL).pathname.endsWith("/login/");

  function showTrouble(text) {
    document.getElementById("lost-contact")?.remove();
    if (!text) return;
    const notice = Object.assign(document.createElement("p"), {
      id: "lost-contact",
      className: "ls-notice ls-bad",
      role: "alert",
      textContent: text,
    });
    document.body.append(notice);
  }

  function isInUse(part) {
    const selection = getSelection();
    return pressing || (!selection.isCollapsed && part.contains(selection.anchorNode));
  }

  // A swap between press and release would swallow the click.
  addEventListener("pointerdown", () => (pressing = true), true);
  for (const name of ["pointerup", "pointercancel", "contextmenu"]) {
    addEventListener(name, () => setTimeout(() => (pressing = false)), true);
  }

  addEventListener("click", (event) => {
    const question = event.target.closest?.("[data-confirm]")?.dataset.confirm;
    if (question && !confirm(question)) event.preventDefault();
  });

  addEventListener("htmx:beforeRequest", (event) => {
    if (document.hidden && isLive(event)) event.preventDefault();
  });

  addEventListener("htmx:afterRequest", ({ detail: { xhr } }) => {
    if (!xhr.status) return;
    if (xhr.status === 403 || leadsToLogin(xhr)) showTrouble(LOGIN_ENDED);
    else showTrouble(xhr.status >= 500 && NO_CONTACT);
  });
  addEventListener("htmx:sendError", () => showTrouble(NO_CONTACT));
  addEventListener("htmx:timeout", () => showTrouble(NO_CONTACT));

  addEventListener("htmx:beforeSwap", (event) => {
    const { target, xhr } = event.detail;
    const loggedOut = leadsToLogin(xhr);
    if (loggedOut && !hasInput) location.reload();
    if (loggedOut || (isLive(event) && isInUse(target))) {
      event.detail.shouldSwap = false;
      return;
    }
    const active = document.activeElement;
    kept = {
      id: target.id,
      scrolls: [...target.querySelectorAll(SCROLLERS)].map((each) => [each.scrollLeft, each.scrollTop]),
      focus: [...target.querySelectorAll(FOCUSABLE)].indexOf(active),
      text: active.textContent,
      typing: target.contains(active) && active.matches("input[type=text]") ? active : null,
    };
  });

  addEventListener("htmx:afterSwap", () => {
    const part = kept && document.getElementById(kept.id);
    if (!part) return;
    part.querySelectorAll(SCROLLERS).forEach((each, index) => each.scrollTo(...(kept.scrolls[index] ?? [0, 0])));
    const focused = part.querySelectorAll(FOCUSABLE)[kept.focus];
    if (focused?.textContent === kept.text) focused.focus({ preventScroll: true });
    const input = kept.typing && document.getElementById(kept.typing.id);
    if (input && input.value !== kept.typing.value) input.value = kept.typing.value;
    kept = null;
  });

  // Unfold and Select2 make controls that only a mouse can use, or that have no name.
  function completeControls() {
    for (const each of document.querySelectorAll("[x-on\\:click]:not(button, [href], [role], :empty, :has(a, input))")) {
      Object.assign(each, { role: "button", tabIndex: 0 });
    }
    for (const each of document.querySelectorAll("select + .select2 :is([role=combobox], [role=textbox])")) {
      each.ariaLabel = each.closest(".select2").previousElementSibling.ariaLabel;
      each.removeAttribute("aria-labelledby");
    }
  }

  // On a phone, each cell of these tables names its column.
  function labelCells() {
    for (const cell of document.querySelectorAll(".ls-reflows thead + tbody td:not([data-label])")) {
      cell.dataset.label = cell.closest("table").tHead.rows[0].cells[cell.cellIndex].textContent.trim();
    }
    // Unfold takes a list's first cell for a box to tick, unless it holds a link.
    for (const cell of document.querySelectorAll('#result_list td[data-label="Select record"]:not(:has(input))')) {
      const heading = cell.closest("table").tHead.rows[0].cells[cell.cellIndex];
      cell.dataset.label = heading.textContent.trim().split("\n")[0];
    }
  }
  for (const name of ["DOMContentLoaded", "htmx:afterSwap"]) addEventListener(name, labelCells);

  addEventListener("DOMContentLoaded", () => {
    completeControls();
    new MutationObserver(completeControls).observe(document.body, { childList: true, subtree: true });
  });
  addEventListener("keydown", (event) => {
    if (!["Enter", " "].includes(event.key) || !event.target.matches?.("[x-on\\:click][role=button]")) return;
    event.preventDefault();
    event.target.click();
  });

  // A fieldset that does not apply to what is chosen keeps its values, but is not shown or posted.
  function showWhatApplies() {
    for (const each of document.querySelectorAll("[data-shown-by]")) {
      each.disabled = !each.dataset.shownFor.split(" ").includes(each.form.elements[each.dataset.shownBy].value);
    }
  }
  for (const name of ["DOMContentLoaded", "change", "htmx:afterSwap"]) addEventListener(name, showWhatApplies);

  addEventListener("click", (event) => {
    const template = event.target.closest?.("[data-adds-a-row]")?.closest("fieldset").querySelector("template");
    if (!template) return;
    template.before(template.content.cloneNode(true));
    template.previousElementSibling.querySelector("select, input").focus();
  });

  htmx.config.timeout = 15000;
  htmx.config.defaultSettleDelay = 0;
})();
