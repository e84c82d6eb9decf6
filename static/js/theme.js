// Not a module: it must run before the first paint.
{
  const system = matchMedia("(prefers-color-scheme: dark)");
  const usual = () => (system.matches ? "dark" : "light");
  const apply = () => {
    document.documentElement.dataset.bsTheme = localStorage.slipwayTheme ?? usual();
    dispatchEvent(new Event("themechange"));
  };
  apply();
  system.addEventListener("change", apply);
  addEventListener("click", ({ target }) => {
    if (!target.closest("[data-theme-switch]")) return;
    const wanted = document.documentElement.dataset.bsTheme === "dark" ? "light" : "dark";
    if (wanted === usual()) delete localStorage.slipwayTheme;
    else localStorage.slipwayTheme = wanted;
    apply();
  });
}
