// What every form does: it shows its first error, offers known names, and is sent once.
(() => {
  // An error that belongs to a field is found by the field, which Django marks.
  const ERRORS = "[aria-invalid=true], div.errornote, .ls-error, .ls-stale, .ls-notice.ls-bad[role=alert]";

  function showFirstError() {
    const errors = [...document.querySelectorAll(`form :is(${ERRORS})`)];
    for (const error of errors) {
      for (let part = error; (part = part.parentElement?.closest("details")); ) part.open = true;
    }
    const first = errors.find((each) => each.checkVisibility());
    if (!first) return;
    if (first.tabIndex < 0) first.tabIndex = -1;
    first.focus({ preventScroll: true });
    // In the middle, because the heading and the save bar cover the edges.
    first.scrollIntoView({ block: "center" });
  }

  function offerAsList(input, names) {
    const list = Object.assign(document.createElement("datalist"), { id: `${input.id}-names` });
    list.append(...names.map((name) => new Option("", name)));
    input.after(list);
    input.setAttribute("list", list.id);
  }

  function offerAsButtons(area, names) {
    const row = Object.assign(document.createElement("div"), { className: "ls-names" });
    const lines = () => area.value.split("\n").map((line) => line.trim()).filter(Boolean);
    const mark = () => [...row.children].forEach((each) => (each.ariaPressed = lines().includes(each.textContent)));
    for (const name of names) {
      const button = Object.assign(document.createElement("button"), { type: "button", className: "ls-button", textContent: name });
      button.addEventListener("click", () => {
        area.value = (lines().includes(name) ? lines().filter((line) => line !== name) : [...lines(), name]).join("\n");
        area.dispatchEvent(new Event("input", { bubbles: true }));
      });
      row.append(button);
    }
    area.addEventListener("input", mark);
    area.after(row);
    mark();
  }

  function offerNames() {
    // The admin copies its blank row, so that row must wait until it has a place.
    for (const field of document.querySelectorAll("[data-names]:not([name*=__prefix__], [list])")) {
      const names = JSON.parse(field.dataset.names);
      delete field.dataset.names;
      if (names.length) (field.matches("textarea") ? offerAsButtons : offerAsList)(field, names);
    }
  }

  // Back fetches a page anew, with new keys. With the former ones, the server knows a repeat.
  function keepKeys() {
    const fields = [...document.querySelectorAll("[data-once]")];
    const isBack = performance.getEntriesByType("navigation")[0]?.type === "back_forward";
    const kept = isBack && history.state?.once;
    if (kept?.length === fields.length) {
      fields.forEach((field, index) => {
        if (field.value === field.defaultValue) field.value = kept[index];
      });
    } else if (fields.length) {
      history.replaceState({ ...history.state, once: fields.map((field) => field.value) }, "");
    }
  }

  addEventListener("DOMContentLoaded", () => {
    keepKeys();
    offerNames();
  });
  addEventListener("formset:added", offerNames);
  // By then Alpine has shown the page, and the admin has put the focus on its first field.
  addEventListener("load", () => setTimeout(showFirstError));

  // The second half of a double click would send the form again, and lose the first answer.
  addEventListener("click", (event) => {
    const button = event.target.closest?.("button");
    if (event.detail > 1 && button?.form && button.type === "submit") event.preventDefault();
  }, true);

  // Leaving asks first while a guarded form holds an edit, also by another form's button.
  const edited = new Set();
  addEventListener("input", (event) => event.target.form?.hasAttribute("data-guarded") && edited.add(event.target.form));
  addEventListener("submit", (event) => edited.delete(event.target));
  addEventListener("beforeunload", (event) => edited.size && event.preventDefault());

  // A result that was worked out from a form goes when the form is edited.
  addEventListener("input", ({ target: { form } }) => {
    for (const each of form?.querySelectorAll("[data-until-edited] > *") ?? []) {
      each.replaceWith(Object.assign(document.createElement("div"), { id: each.id }));
    }
    if (form?.dataset.result) document.getElementById(form.dataset.result)?.remove();
  });
})();
