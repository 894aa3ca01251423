// The divide is kept on `element`, which outlasts each new picture.
element.addEventListener("input", (event) => element.style.setProperty("--divide", `${event.target.value}%`));
new MutationObserver(() => element.querySelector("input") || element.style.removeProperty("--divide")).observe(element, {
  childList: true,
});
