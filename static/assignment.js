// On a rule's form, ticking one of the records' values adds it as a line of "any of" or "none of".
(() => {
  const PICKER = "[data-values]";
  const linesOf = (box) => box.value.split("\n").map((line) => line.trim()).filter(Boolean);
  const isSame = (one, other) => one.toLowerCase() === other.toLowerCase();
  let typing = null;

  function load(picker) {
    const box = picker.previousElementSibling;
    const { elements } = box.form;
    const query = new URLSearchParams({
      object_type: elements.object_type.value,
      field: elements[box.name.replace(/\w+$/, "field")].value,
      q: picker.querySelector("[type=search]").value,
    });
    const list = picker.lastElementChild;
    htmx.ajax("GET", `${picker.dataset.values}?${query}`, { source: list, target: list });
  }

  function showTicks(picker) {
    const lines = linesOf(picker.previousElementSibling);
    for (const tick of picker.querySelectorAll("[type=checkbox]")) {
      tick.checked = lines.some((line) => isSame(line, tick.value));
    }
  }

  function takeTick(picker, tick) {
    const box = picker.previousElementSibling;
    const others = linesOf(box).filter((line) => !isSame(line, tick.value));
    const lines = tick.checked ? [...others, tick.value] : others;
    box.value = lines.join("\n");
    box.rows = Math.min(Math.max(lines.length, 2), 8);
  }

  const openPickers = () => document.querySelectorAll(`${PICKER}[open]`);

  addEventListener("toggle", ({ target }) => target.matches(PICKER) && target.open && load(target), true);
  addEventListener("htmx:afterSwap", () => openPickers().forEach(showTicks));

  addEventListener("input", ({ target }) => {
    const picker = target.closest(PICKER);
    if (picker && target.type === "checkbox") {
      takeTick(picker, target);
    } else if (picker || /^object_type$|-field$/.test(target.name)) {
      clearTimeout(typing);
      typing = setTimeout(() => openPickers().forEach(load), 400);
    } else {
      openPickers().forEach(showTicks);
    }
  });

  // Enter in the search box would save the rule.
  addEventListener("keydown", (event) => {
    if (event.key === "Enter" && event.target.matches(`${PICKER} input`)) event.preventDefault();
  });
})();
