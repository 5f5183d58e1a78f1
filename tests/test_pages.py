"""The browser and the report, in a real browser."""

import re
import shutil

import numpy as np
import pandas as pd
import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect, sync_playwright
from reference import quiet

import pczoo

pytestmark = pytest.mark.slow
HOSTILE = "</script><script>document.title='run'</script><a>$x^{$"
FLAGS = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]


@pytest.fixture(params=[1280, 390])
def page(request):
    if not (chromium := shutil.which("chromium")):
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium, args=FLAGS).new_page()
        page.set_viewport_size({"width": request.param, "height": 800})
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


def check_usable(page):
    """Nothing overflows, Tab reaches every control, and axe finds nothing serious."""
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    controls = "[...document.querySelectorAll('a,button,input,select,summary,[tabindex]')]"
    shown = f"{controls}.filter(each => each.checkVisibility() && each.closest('main'))"
    page.evaluate("addEventListener('focusin', event => { event.target.reached = true; })")
    for _ in range(2 * page.evaluate(f"{shown}.length") + 2):
        page.keyboard.press("Tab")
    assert page.evaluate(f"{shown}.filter(each => !each.reached).map(each => each.outerHTML)") == []
    faults = Axe().run(page).response["violations"]
    assert [each["id"] for each in faults if each["impact"] in ("serious", "critical")] == []


def test_the_browser_answers_to_clicks_keys_typing_and_the_slider(page, fitted, tmp_path):
    model, test = fitted
    assert "secret" not in pczoo.browse(model, test, tmp_path / "topics.html").html
    page.goto((tmp_path / "topics.html").as_uri())
    title, ticks = page.locator("#topic-title"), page.locator("#bars .ytick")
    expect(title).to_contain_text(f"Topic {model.topic_prevalence_.argmax()}")

    page.click("#topic-1")
    expect(title).to_have_text(f"Topic 1: {HOSTILE}")
    expect(page.locator("#topic-facts")).to_contain_text("Planted for liked = ")
    expect(title).to_be_in_viewport()
    page.click("[data-sort=number]")
    for _ in range(2):
        page.locator("#topics").press("ArrowDown")
    expect(title).to_have_text("Topic 2")
    for weight in 0, 1:
        page.get_by_label("Relevance").press("End" if weight else "Home")
        words = pczoo.topic_table(model, n_words=1, relevance=weight)["relevant_words"][2]
        assert page.get_attribute("#bars", "aria-label").startswith(f"Leading words: {words}")
    assert any(text.startswith("</script><script>") for text in ticks.all_text_contents())

    page.locator("#search").press_sequentially("The SUPERB!")
    page.press("#search", "Enter")
    home = (
        model.topic_prevalence_ * model.components_[:, list(model.vocabulary_).index("superb")]
    ).argmax()
    expect(title).to_contain_text(f"Topic {home}")
    expect(page.locator("#matches")).to_contain_text("stop word: the")
    page.click("[data-sort=outcome]")
    expect(page.locator("[role=option]").first).to_have_id(f"topic-{home}")
    expect(page.locator("#topic-outcomes .higher")).to_be_visible()
    page.click("[data-sort=outcome]")
    expect(page.locator("[role=option]").last).to_have_id(f"topic-{home}")
    page.locator("#map").scroll_into_view_if_needed()
    page.locator("#map .point").nth(3).click(force=True)
    expect(title).to_have_text("Topic 3")

    check_usable(page)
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
    assert text.index("VERDICT") < text.index("Scores") < text.index("Find a word")
    for told in (
        "'yes', the positive class",
        f"Trained on {160 - len(test)} documents",
        "Seed 0",
        "Base rate",
        "with the themes alone",
    ):
        assert told in text
    assert "secret" not in text
    assert page.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True] * 5
    check_usable(page)


@pytest.fixture(scope="module")
def many_classes():
    rng, y = np.random.default_rng(0), np.arange(960) % 8
    texts = [" ".join(f"w{n}" for n in [*rng.integers(40, size=120), *[50 + own] * 9]) for own in y]
    table = pd.DataFrame({"text": texts, "kind": [f"{'very_long_name_' * 3}{own}" for own in y]})
    table["year"] = 2000 + y + rng.normal(size=960)
    train, test = pczoo.read_texts(table, "text", "kind", keep="year").split(0.4)
    return quiet(n_topics=12, init="contrast").fit(train), test


def test_choosing_a_class_shows_its_topic_and_back_keeps_all_in_step(page, many_classes, tmp_path):
    pczoo.browse(*many_classes, tmp_path / "topics.html", documents=1)
    page.goto((tmp_path / "topics.html").as_uri())
    page.locator("#outcome").press("ArrowDown")
    first = page.locator("[role=option]").first
    assert page.evaluate("document.getElementById('topics').scrollTop") == 0
    first.click()
    expect(page.locator("#topic-facts")).to_contain_text(
        "Planted for very_long_name_very_long_name_very_long_name_1"
    )
    expect(page.locator("#topic-outcomes tbody tr")).to_have_count(5)
    expect(page.locator("#topic-outcomes tbody td").first).to_contain_text("name_1")
    short = len(page.inner_text("#documents"))
    page.get_by_text("Read on").click()
    assert len(page.inner_text("#documents")) > short + 50
    check_usable(page)
    page.get_by_label("Relevance").press("Home")
    page.goto("data:text/html,elsewhere")
    page.go_back()
    expect(page.locator("#summary")).to_contain_text(page.input_value("#outcome"))
    assert float(page.inner_text("#relevance-value")) == float(page.input_value("#relevance"))


def test_another_outcome_has_its_own_name_and_enough_digits(page, many_classes):
    model, test = many_classes
    years = test.facts()[["year"]]
    page.set_content(pczoo.browse(model, test, y=years).html)
    expect(page.locator("#summary")).to_contain_text("“year” where")
    mean, lower, upper = map(
        float, re.findall(r"[\d.]+", page.inner_text("#topic-outcomes td.number"))
    )
    assert 2000 < lower < mean < upper < 2008
