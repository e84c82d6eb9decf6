// What every page needs.

import "./local-time.js";
import "./stream.js";

let toastTimer;
function toast(text, state) {
  const element = document.getElementById("toast");
  Object.assign(element, { textContent: text, className: `note is-${state}`, hidden: false });
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => (element.hidden = true), state === "failed" ? 10000 : 2000);
}

// A request that fails changes nothing on the page, so what was typed is still there to send again.
addEventListener("htmx:sendError", () => toast("Slipway does not answer. Try again in a moment.", "failed"));
addEventListener("htmx:responseError", ({ detail: { xhr } }) => {
  const said = new DOMParser().parseFromString(xhr.responseText, "text/html").querySelector("h1")?.textContent;
  toast(`${said ?? "That did not work"} (${xhr.status}). Try again in a moment.`, "failed");
});
addEventListener("htmx:beforeOnLoad", (event) => {
  if (!event.detail.xhr.responseURL.includes("/accounts/login/")) return;
  event.preventDefault();
  toast("You are signed out. Sign in from another tab, then try again here.", "failed");
});
// Signing in changes the token, so the one that came with the page may be old.
addEventListener("htmx:configRequest", ({ detail }) => {
  const token = document.cookie.match(/(?:^|; )csrftoken=(\w+)/);
  if (token && detail.verb === "post") detail.parameters.csrfmiddlewaretoken = token[1];
});

async function copy(element) {
  getSelection().selectAllChildren(element);
  // The clipboard API is missing on plain HTTP, and a browser may refuse it once the click is a moment past.
  const written = await navigator.clipboard?.writeText(element.textContent).then(() => true, () => false);
  if (written || document.execCommand("copy")) toast("Copied.", "succeeded");
  else toast("The browser did not allow copying. The text is selected: copy it yourself.", "failed");
}

// The answer to a button beside the form may land below the window's edge.
addEventListener("htmx:afterSwap", ({ target }) => {
  if (target.id !== "aside") return;
  const text = target.querySelector("#exported");
  text ? copy(text) : target.scrollIntoView({ block: "nearest" });
});

addEventListener("click", ({ target }) => {
  const button = target.closest("[data-copy]");
  if (button) copy(document.getElementById(button.dataset.copy));
  if (target.matches("[data-tick-all]")) {
    for (const box of target.closest("table").querySelectorAll("tbody [type=checkbox]")) box.checked = target.checked;
  }
  for (const menu of document.querySelectorAll(".menu[open]")) menu.open = menu.contains(target);
});

addEventListener("keydown", ({ key }) => {
  const menu = key === "Escape" && document.querySelector(".menu[open]");
  if (!menu) return;
  menu.open = false;
  menu.querySelector("summary").focus();
});

addEventListener("submit", (event) => {
  const question = event.submitter?.dataset.confirm;
  if (question && !confirm(question)) event.preventDefault();
});
