"""Checks of the layout that hold whichever fonts a machine has."""

PHONE = {"width": 320, "height": 640}
# Extra space between letters stands in for fonts that are wider than any installed.
FONTS = [(family, spacing) for family in ("", "sans-serif", "serif", "monospace") for spacing in ("", "1.5px")]
SET_FONT = "([fontFamily, letterSpacing]) => void Object.assign(document.body.style, {fontFamily, letterSpacing})"


def each_font(page):
    """Sets the page in one font after another, and last in its own."""
    for font in reversed(FONTS):
        page.evaluate(SET_FONT, font)
        yield font


def assert_fits_in_any_font(page):
    for font in each_font(page):
        assert page.evaluate("document.documentElement.scrollWidth") == page.viewport_size["width"], font
