"""Filling in a page's form over HTTP, as a browser would."""

from html.parser import HTMLParser


class Forms(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.forms, self._select, self._textarea = [], None, None
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        found = dict(attributes)
        name, value, kind = found.get("name"), found.get("value") or "", found.get("type")
        is_sent = "checked" in found or kind not in ("submit", "checkbox", "radio")
        if tag == "form":
            self.forms.append((found.get("action") or "", {}))
        elif tag == "select":
            self._select = name
        elif tag == "option" and ("selected" in found or self._select not in self.forms[-1][1]):
            self.forms[-1][1][self._select] = value
        elif tag == "textarea":
            self._textarea, self.forms[-1][1][name] = name, ""
        elif tag == "input" and name and self.forms and is_sent:
            self.forms[-1][1][name] = value or "on" * (kind == "checkbox")

    def handle_data(self, text):
        if self._textarea:
            self.forms[-1][1][self._textarea] += text.removeprefix("\n")

    def handle_endtag(self, tag):
        self._textarea = None


def send(client, page, having, typed):
    """Submits the form that has the field `having`. `page` is an address, or a page that is open already."""
    page = client.get(page) if isinstance(page, str) else page
    action, fields = next(form for form in Forms(page.raise_for_status().text).forms if having in form[1])
    headers = {"Origin": f"{page.url.scheme}://{page.url.netloc.decode()}"}
    answer = client.post(page.url.join(action), data=fields | typed, headers=headers).raise_for_status()
    assert "errorlist" not in answer.text, answer.text[answer.text.index("errorlist") :][:300]
    return answer
