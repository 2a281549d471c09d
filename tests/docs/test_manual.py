import re

from docs.transcripts import PAGES, ROOT

from docs import reference


def test_the_reference_is_up_to_date():
    assert (ROOT / "docs/reference.md").read_text("utf-8") == reference.page(), "Run make docs."


def test_links_lead_somewhere():
    for name, text in PAGES.items():
        page = ROOT / name
        for path, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", text):
            target = page.parent / path if path else page
            assert target.exists(), f"{page.name}: {path}"
            if anchor:
                titles = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
                anchors = [re.sub(r"[^\w -]", "", t.lower()).replace(" ", "-") for t in titles]
                assert anchor in anchors, f"{page.name}: {path}#{anchor}"
