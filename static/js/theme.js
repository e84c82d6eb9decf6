// Not a module: it must run before the first paint. Django's admin keeps its theme under the same key.
{
  const system = matchMedia("(prefers-color-scheme: dark)");
  const usual = () => (system.matches ? "dark" : "light");
  const apply = () => {
    document.documentElement.dataset.bsTheme = ["light", "dark"].includes(localStorage.theme) ? localStorage.theme : usual();
    dispatchEvent(new Event("themechange"));
  };
  apply();
  system.addEventListener("change", apply);
  addEventListener("click", ({ target }) => {
    if (!target.closest("[data-theme-switch]")) return;
    const wanted = document.documentElement.dataset.bsTheme === "dark" ? "light" : "dark";
    localStorage.theme = wanted === usual() ? "auto" : wanted;
    apply();
  });
}
