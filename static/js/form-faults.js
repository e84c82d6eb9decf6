// The errors of a refused submission go as they are mended. The preview, which follows each change, is the judge.

const linesOf = (selector) => [...document.querySelectorAll(`${selector} li`)];
const fieldOf = (line) => line.querySelector("a")?.hash.slice(1);

export function dropFaults(isMended) {
  for (const line of linesOf("#faults").filter((line) => isMended(fieldOf(line), line.textContent))) {
    const id = fieldOf(line);
    line.remove();
    if (!id) continue;
    const errors = [...document.querySelectorAll(`#${id}-notes .field-error`)];
    errors.find((error) => line.textContent.endsWith(error.textContent))?.remove();
    if (errors.length > 1) continue;
    document.getElementById(id).classList.remove("is-invalid");
    document.getElementById(id).removeAttribute("aria-invalid");
  }
  if (!linesOf("#faults").length) document.getElementById("faults")?.remove();
}

// The preview is not sent the files, and does without a name and an image.
const isUnjudged = (id) => id === "files" || (["name", "image"].includes(id) && !document.getElementById(id).value);

// Noted here, since a change in the refused form's first moments rides on the preview that its loading asks for.
addEventListener("input", () => document.getElementById("faults")?.toggleAttribute("data-changed", true));

addEventListener("htmx:afterSwap", ({ target }) => {
  if (target.id !== "preview" || !document.querySelector("#faults[data-changed]")) return;
  const standing = linesOf("#preview .is-failed").map((line) => line.textContent);
  dropFaults((id, text) => !isUnjudged(id) && !standing.includes(text));
});
