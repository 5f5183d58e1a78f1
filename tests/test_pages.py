"""The browser and the report, in a real browser."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright
from reference import quiet

import pczoo

pytestmark = pytest.mark.slow
HOSTILE = "</script><script>document.title='run'</script><a>$x^{$"
FLAGS = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]


@pytest.fixture
def page():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium, args=FLAGS).new_page()
        faults = []
        page.on("console", lambda message: message.type == "error" and faults.append(message.text))
        page.on("pageerror", lambda error: faults.append(error))
        page.on(
            "request",
            lambda request: (
                request.url.startswith(("file:", "data:")) or faults.append(request.url)
            ),
        )
        yield page
    assert not faults


@pytest.fixture(scope="module")
def fitted(reviews):
    table = reviews.assign(
        id="secret" + reviews["id"], body=reviews["body"].str.replace("road", HOSTILE)
    )
    train, test = pczoo.read_texts(table, "body", "liked", token_pattern=r"\S+").split(0.4)
    return quiet(init="contrast").fit(train).name_topics({1: HOSTILE}), test


def test_the_browser_answers_to_clicks_keys_typing_and_the_slider(page, fitted, tmp_path):
    model, test = fitted
    assert "secret" not in pczoo.browse(model, test, tmp_path / "topics.html").html
    page.goto((tmp_path / "topics.html").as_uri())
    title, ticks = page.locator("#topic-title"), page.locator("#bars .ytick")
    expect(title).to_contain_text(f"Topic {model.topic_prevalence_.argmax()}")

    page.click("#topic-1")
    expect(title).to_have_text(f"Topic 1: {HOSTILE}")
    expect(page.locator("#topic-facts")).to_contain_text("Planted")
    page.select_option("#sort", "number")
    page.locator("#topics").press("ArrowDown")
    expect(title).to_have_text("Topic 2")
    for weight in 0, 1:
        page.fill("#relevance", str(weight))
        words = pczoo.topic_table(model, n_words=1, relevance=weight)["relevant_words"][2]
        assert page.get_attribute("#bars", "aria-label").startswith(f"Leading words: {words}")
    assert any(text.startswith("</script><script>") for text in ticks.all_text_contents())

    page.fill("#search", "SUPERB")
    page.press("#search", "Enter")
    home = (
        model.topic_prevalence_ * model.components_[:, list(model.vocabulary_).index("superb")]
    ).argmax()
    expect(title).to_contain_text(f"Topic {home}")
    page.select_option("#sort", "outcome")
    expect(page.locator("[role=option]").first).to_have_id(f"topic-{home}")
    expect(page.locator("#topic-outcomes .higher")).to_be_visible()
    page.locator("#map .point").nth(3).click(force=True)
    expect(title).to_have_text("Topic 3")

    page.set_viewport_size({"width": 360, "height": 700})
    page.wait_for_function("() => document.documentElement.scrollWidth <= 360")
    assert page.title() == "Topics"


def test_documents_appear_on_request_inside_a_notebooks_frame(page, fitted):
    page.set_content(pczoo.browse(*fitted, documents=2)._repr_html_())
    expect(page.frame_locator("iframe").locator("#documents p").first).to_contain_text("secret")


def test_the_report_says_what_a_statistician_asks(page, fitted, tmp_path):
    model, test = fitted
    result = pczoo.compare({HOSTILE: model}, test, method="laplace")
    result.report(tmp_path / "report.html", title=HOSTILE)
    page.goto((tmp_path / "report.html").as_uri())
    assert page.title() == HOSTILE
    assert "<script" not in result._repr_html_()
    text = page.inner_text("main")
    assert text.index("Find a word") < text.index("Scores")
    for told in (
        "'yes', the positive class",
        f"Trained on {160 - len(test)} documents",
        "Seed 0",
        "Base rate",
        "themes alone have auc",
    ):
        assert told in text
    assert "secret" not in text
    assert page.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True] * 4
