import pytest

from jobs.logs.terminal import to_html, to_plain


@pytest.mark.parametrize(
    ("printed", "shown"),
    [
        ("10%\r100%\r\n", "100%\n"),
        ("longer\rab", "abnger"),
        ("abc\b\bX", "aXc"),
        ("a\b\b\bb", "b"),
        ("longer\r\x1b[Kab", "ab"),
        ("longer\x1b[2K\x1b[1Gab", "ab"),
        ("\x1b]0;title\x07a\x1b]8;;http://x\x1b\\b\x1b[?25l\x1b[2A\x1b(B\0\tc\x1b[", "ab\tc"),
    ],
)
def test_a_line_is_what_a_terminal_would_leave(printed, shown):
    assert to_plain(printed) == shown


def test_there_is_one_string_for_each_line():
    assert [to_html(text) for text in ("", "\n", "a\n\nb", "a\x0cb\u2028\n")] == [
        [],
        [""],
        ["a", "", "b"],
        ["ab\u2028"],
    ]


def test_colours_last_over_lines_and_each_line_closes_its_spans():
    assert to_html("\x1b[1;31ma\nb\x1b[22;39;102mc\x1b[m<d>") == [
        '<span class="ansi-fg-1 ansi-bold">a</span>',
        '<span class="ansi-fg-1 ansi-bold">b</span><span class="ansi-bg-10">c</span>&lt;d&gt;',
    ]


def test_the_parts_of_an_extended_colour_are_not_read_as_codes():
    assert to_html("\x1b[38;2;1;31;42ma\x1b[38;5;9mb") == ['a<span class="ansi-fg-9">b</span>']
