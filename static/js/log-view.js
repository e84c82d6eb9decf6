// A log that follows its end until the viewer scrolls up. The browser lays out only the blocks that are in sight.

import { fetchInTurn } from "./turns.js";

const MOST_LINES = 250_000;

class LogView extends HTMLElement {
  #following = true;
  #top = 0;

  connectedCallback() {
    this.screen = this.querySelector(".log-screen");
    this.lines = this.querySelector(".log-lines");
    this.querySelector("[data-follow]").addEventListener("click", () => this.#follow(true));
    this.querySelector("[data-show-earlier]").addEventListener("click", () => this.#loadEarlier());
    this.screen.addEventListener("scroll", () => this.#scrolled(), { passive: true });
    const growth = new ResizeObserver(() => this.#following && this.#toEnd());
    growth.observe(this.lines);
    growth.observe(this.querySelector("#log-unfinished"));
    this.#changed();
  }

  get cursor() {
    return this.lines.lastElementChild.dataset.cursor;
  }

  add(html) {
    this.#scrolled(); // the event of a scroll comes only with the next frame
    this.lines.insertAdjacentHTML("beforeend", html);
    const page = this.lines.lastElementChild;
    if ("fresh" in page.dataset) {
      this.lines.replaceChildren(page);
      this.#following = true;
    }
    let count = [...this.lines.children].reduce((sum, page) => sum + Number(page.dataset.lines), 0);
    while (count > MOST_LINES * (this.#following ? 1 : 2) && this.lines.firstElementChild !== page) {
      count -= this.lines.firstElementChild.dataset.lines;
      this.lines.firstElementChild.remove();
    }
    this.#changed();
  }

  async #loadEarlier() {
    const first = this.lines.firstElementChild;
    const response = await fetchInTurn(first.dataset.earlier);
    if (!response.ok || response.redirected) return location.reload();
    const html = await response.text();
    if (first !== this.lines.firstElementChild) return;
    this.#following = false;
    const before = first.getBoundingClientRect().top;
    this.lines.insertAdjacentHTML("afterbegin", html);
    this.#changed();
    this.screen.scrollTop += first.getBoundingClientRect().top - before;
  }

  #scrolled() {
    const { scrollTop, scrollHeight, clientHeight } = this.screen;
    const [step, rest] = [scrollTop - this.#top, scrollHeight - scrollTop - clientHeight];
    this.#top = scrollTop;
    if (step < 0 && rest >= 2) this.#follow(false); // a log that shrinks moves up too, but stays at its end
    if (step > 0 && rest < 8) this.#follow(true);
  }

  #changed() {
    this.querySelector("[data-show-earlier]").hidden = !this.lines.firstElementChild.dataset.earlier;
    this.#follow(this.#following);
  }

  #follow(following) {
    this.#following = following;
    this.querySelector("[data-follow]").hidden = following;
    if (following) this.#toEnd();
  }

  #toEnd() {
    const selection = getSelection();
    if (!selection.isCollapsed && this.lines.contains(selection.anchorNode)) return;
    this.screen.scrollTop = this.screen.scrollHeight;
    this.#top = this.screen.scrollTop;
  }
}

customElements.define("log-view", LogView);
