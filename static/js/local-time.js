// A time in the viewer's zone. It draws in a shadow root, so live updates of the page leave it be.

const relative = new Intl.RelativeTimeFormat("en", { numeric: "auto", style: "short" });
const full = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "medium" });
const minute = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });
const withZone = new Intl.DateTimeFormat(undefined, { dateStyle: "full", timeStyle: "long" });
const UNITS = [["day", 86400], ["hour", 3600], ["minute", 60], ["second", 1]];

const styles = {
  full: (at) => full.format(at),
  minute: (at) => minute.format(Math.ceil(at / 60000) * 60000), // up, so that a promise holds
  relative(at) {
    const seconds = (at - Date.now()) / 1000;
    if (Math.abs(seconds) < 60) return seconds > 5 ? "within a minute" : "just now";
    if (Math.abs(seconds) > 30 * 86400) return at.toLocaleDateString(undefined, { dateStyle: "medium" });
    const [unit, size] = UNITS.find(([, size]) => Math.abs(seconds) >= size);
    return relative.format(Math.round(seconds / size), unit);
  },
  elapsed(at) {
    let left = Math.max(0, Math.floor((Date.now() - at) / 1000));
    const parts = UNITS.map(([unit, size]) => {
      const count = Math.floor(left / size);
      left %= size;
      return count && `${count}${unit[0]}`;
    });
    const first = parts.findIndex(Boolean);
    return first < 0 ? "0s" : parts.slice(first, first + 2).filter(Boolean).join(" ");
  },
};

class LocalTime extends HTMLElement {
  static observedAttributes = ["at", "as"];
  #time = this.attachShadow({ mode: "open" }).appendChild(document.createElement("time"));

  attributeChangedCallback() {
    this.draw();
  }

  draw() {
    const at = new Date(this.getAttribute("at"));
    const text = styles[this.getAttribute("as")]?.(at);
    if (text && text !== this.#time.textContent) {
      Object.assign(this.#time, { textContent: text, dateTime: at.toISOString(), title: withZone.format(at) });
    }
  }
}

customElements.define("local-time", LocalTime);
setInterval(() => document.hidden || document.querySelectorAll("local-time").forEach((time) => time.draw()), 1000);
