// What every page needs.

import "./drafts.js";
import "./field-errors.js";
import "./local-time.js";
import "./stream.js";

const csrfToken = () => document.cookie.match(/(?:^|; )csrftoken=(\w+)/)?.[1];

let toastTimer;
function toast(text, state) {
  const element = document.getElementById("toast");
  Object.assign(element, { textContent: text, className: `note is-${state}`, hidden: false });
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => (element.hidden = true), state === "failed" ? 10000 : 2000);
}

// What only reads is asked for again when the portal says, with what has been typed by then.
const retries = new WeakMap();
function askAgain(source, { verb }, xhr) {
  toast("Slipway is busy. Trying again in a moment.", "queued");
  const again = () => source.isConnected && htmx.ajax(verb, source.getAttribute(`hx-${verb}`), { source });
  retries.set(source, setTimeout(again, 1000 * (xhr.getResponseHeader("Retry-After") ?? 2)));
}
addEventListener("htmx:beforeRequest", ({ target }) => clearTimeout(retries.get(target)));

// A request that fails changes nothing on the page, so what was typed is still there to send again.
addEventListener("htmx:sendError", () => toast("Slipway does not answer. Try again in a moment.", "failed"));
addEventListener("htmx:responseError", ({ detail: { xhr, elt, requestConfig } }) => {
  if (xhr.status === 429 && (requestConfig.verb === "get" || elt.id === "preview")) return askAgain(elt, requestConfig, xhr);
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
  if (csrfToken() && detail.verb === "post") detail.parameters.csrfmiddlewaretoken = csrfToken();
});
addEventListener("formdata", ({ formData }) => {
  if (csrfToken() && formData.has("csrfmiddlewaretoken")) formData.set("csrfmiddlewaretoken", csrfToken());
});

// Not hx-disabled-elt, which leaves the button disabled after a redirect, and so after Back.
for (const [name, disabled] of [["htmx:beforeRequest", true], ["htmx:afterRequest", false]]) {
  addEventListener(name, ({ target }) => target.id === "job-form" && (target.querySelector("#send").disabled = disabled));
}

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

addEventListener("input", () => document.getElementById("exported")?.remove()); // it no longer matches the form

addEventListener("click", ({ target }) => {
  const button = target.closest("[data-copy]");
  if (button) copy(document.getElementById(button.dataset.copy));
  for (const menu of document.querySelectorAll(".menu[open]")) menu.open = menu.contains(target);
});

addEventListener("keydown", ({ key }) => {
  const menu = key === "Escape" && document.querySelector(".menu[open]");
  if (!menu) return;
  menu.open = false;
  menu.querySelector("summary").focus();
});

document.addEventListener("submit", (event) => {
  const question = event.submitter?.dataset.confirm;
  if (question && !confirm(question)) event.preventDefault();
});
