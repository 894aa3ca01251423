// Keeps the keys of the pressed buttons inside `element` as the component's value.
function press() {
  for (const button of element.querySelectorAll("button[data-key]")) {
    const pressed = String(props.value.includes(button.dataset.key));
    if (button.ariaPressed !== pressed) button.ariaPressed = pressed;
  }
}

element.addEventListener("click", (event) => {
  const key = event.target.closest("button[data-key]")?.dataset.key;
  if (key === undefined) return;
  const others = props.value.filter((each) => each !== key);
  props.value = props.single ? [key] : others.length < props.value.length ? others : [...others, key];
  press();
  trigger("input");
});
// The server draws the buttons but not their state, which may have changed while it drew.
const redrawing = { subtree: true, childList: true, attributeFilter: ["data-key", "aria-pressed"] };
new MutationObserver(press).observe(element, redrawing);
watch("value", press);
press();
