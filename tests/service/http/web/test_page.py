"""The web page and the report, in a real Chromium."""

import os
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
import zarr
from playwright.sync_api import expect, sync_playwright

import eigenstream as es
from eigenstream.io.zipped import to_zip
from eigenstream_service import Settings, create_app
from tests.answers import F4, correlated
from tests.servers import EIGENSTREAM, Server, listening, ok
from tests.service.http.test_app import host_of

pytestmark = pytest.mark.xdist_group("browser")
expect.set_options(timeout=30_000)

# The browser itself must look nothing up, and software draws the 3-D.
FLAGS = [
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--disable-quic",
    "--enable-unsafe-swiftshader",
]
FRAME = pd.DataFrame(correlated(90, 4), columns=list("abcd")).assign(kind=["p", "q", "r"] * 30)
MARKUP = ["<b>bold</b>", "<img src=x onerror=f()>", "<a href='//x'>y</a>", "</script>&amp;%{x}"]
DROP = """([selector, text]) => {
  const dataTransfer = new DataTransfer();
  dataTransfer.items.add(new File([text], "Some rows.csv"));
  document.querySelector(selector).dispatchEvent(new DragEvent("drop", {dataTransfer}));
}"""


@pytest.fixture(scope="module")
def browser():
    if not shutil.which("chromium"):
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=FLAGS)


@pytest.fixture
def page(browser):
    """A test fails on any console error that it has not taken, and on any outside request."""
    with browser.new_context() as context:
        page, urls = context.new_page(), []
        page.errors = []
        page.on(
            "console", lambda message: message.type == "error" and page.errors.append(message.text)
        )
        page.on("pageerror", lambda error: page.errors.append(str(error)))
        page.on("request", lambda request: urls.append(request.url))
        yield page
        assert page.errors == []
        assert [
            u for u in urls if not u.startswith(("http://127.0.0.1:", "blob:", "data:", "file:"))
        ] == []


@pytest.fixture
def service(tmp_path):
    with Server(tmp_path / "data", "--allow-source", tmp_path) as running:
        yield running


def drop(page, selector, frame):
    page.evaluate(DROP, [selector, frame.to_csv(index=False)])


def figure(page, name):
    return page.locator(f'[data-figure="{name}"]')


def take_refusals(page):
    """The browser itself reports each 4xx."""
    assert all("status of 4" in error for error in page.errors)
    page.errors.clear()


def test_the_page_works_where_the_app_is_mounted(page, tmp_path):
    with listening(host_of(create_app(Settings(data_dir=tmp_path)))) as url:
        page.goto(f"{url}/tools/pca")
        expect(page.locator("#empty pre")).to_contain_text("/tools/pca/v1/streams/")
        drop(page, "#new-stream", FRAME)
        page.get_by_role("button", name="Fit").click()
        expect(figure(page, "scree").locator(".bars .point")).to_have_count(4)
        page.goto("about:blank")


def test_from_an_empty_service_to_a_coloured_scatter(page, service):
    page.goto(service.url)
    expect(page.locator("#empty pre")).to_contain_text("/project")
    drop(page, "#new-stream", FRAME[:60])
    expect(page.locator("#stream h1")).to_have_text("Some-rows")
    drop(page, "#add-rows", FRAME[60:])
    expect(page.locator("#stream-facts")).to_contain_text("90 rows × 4 columns")
    page.get_by_label("Components").fill("3")
    page.get_by_role("button", name="Fit").click()
    expect(page.locator("#variance tbody tr")).to_have_count(3)
    expect(figure(page, "scree").locator(".bars .point")).to_have_count(4)
    expect(figure(page, "circle").locator(".shapelayer path")).to_have_count(1)

    drop(page, "#look", FRAME)
    points = figure(page, "scores").locator(".scatterlayer .trace:nth-child(-n+3) path.point")
    expect(points).to_have_count(90)
    assert len(set(points.evaluate_all("points => points.map(point => point.style.fill)"))) == 3
    expect(figure(page, "scores").locator(".legendtext")).to_have_text(["p", "q", "r", "Columns"])
    expect(figure(page, "outliers").locator(".shapelayer .shape-group")).to_have_count(2)
    page.get_by_label("Arrows").uncheck()
    expect(figure(page, "scores").locator(".legendtext")).to_have_text(["p", "q", "r"])
    page.locator("[name=view]").select_option("3-D")
    expect(figure(page, "scores_3d").locator(".gl-container canvas")).to_be_visible()
    assert service.stream("Some-rows").describe()["rows"] == 90


def test_the_empty_pages_curl_lines_fill_it(page, service):
    page.goto(service.url)
    expect(lines := page.locator("#empty pre")).to_contain_text("/project")
    assert '"scores"' in subprocess.check_output(["bash", "-ec", lines.inner_text()], text=True)
    expect(page.locator("#streams td")).to_have_text(["demo", "4", "2", "1"])


def test_markup_is_text_in_the_page_and_in_reports(page, service, tmp_path):
    frame = FRAME.set_axis([*MARKUP, "<i>kind</i>"], axis=1)
    frame["<i>kind</i>"] = np.resize(MARKUP, 90)
    frame[MARKUP[0]] *= 100  # so that a note names it
    frame.to_csv(tmp_path / "rows.csv", index=False)
    stream = service.stream("s")
    for part in MARKUP[:2]:
        stream.add(frame.to_csv(index=False), part=part)
    stream.fit(n_components=2)

    def shows_only_text():
        shown = [name if len(name) <= 22 else f"{name[:21]}…" for name in MARKUP]
        expect(figure(page, "loadings").locator(".ytick")).to_have_text(shown)
        expect(figure(page, "scores").locator(".legendtext")).to_have_text(
            [*sorted(shown), "Columns"]
        )
        expect(page.locator(".notes")).to_contain_text(MARKUP[0])
        assert page.locator("main :is(b, i, img), main svg a").count() == 0

    page.goto(f"{service.url}/#/s")
    expect(page.locator("#parts td:first-child")).to_have_text(MARKUP[:2])
    expect(figure(page, "drift").locator(".xtick").first).to_have_text(MARKUP[0])
    page.locator("#look input[type=file]").set_input_files(tmp_path / "rows.csv")
    shows_only_text()
    with page.expect_download() as download:
        page.get_by_role("button", name="Download a report").click()
    download.value.save_as(tmp_path / "served.html")
    (tmp_path / "m.zip").write_bytes(stream.get("models/1", format="zarr").content)
    for _ in range(2):  # it replaces its own report
        command = [
            EIGENSTREAM,
            "report",
            "m.zip",
            "rows.csv",
            "--color",
            "<i>kind</i>",
            "-o",
            "local.html",
        ]
        subprocess.run(command, cwd=tmp_path, check=True)
    assert subprocess.run([*command[:-1], "rows.csv"], cwd=tmp_path, capture_output=True).returncode
    for name in ("served.html", "local.html"):
        page.goto((tmp_path / name).as_uri())
        shows_only_text()
    assert "scree" in stream.post("report").text


def test_tokens_errors_and_the_keyboard(page, tmp_path):
    with Server(tmp_path, EIGENSTREAM_TOKEN="all", EIGENSTREAM_READ_TOKEN="look") as server:
        ok(server.stream("s").post("chunks", F4, {"Authorization": "Bearer all"}))
        page.goto(server.url)

        def sign_in(token):
            expect(page.locator("#sign-in input")).to_be_focused()
            page.keyboard.type(f"{token}\n")

        def tab_to(locator):
            expect(locator).to_be_visible()
            for _ in range(30):
                if locator.evaluate("element => element === document.activeElement"):
                    return
                page.keyboard.press("Tab")
            pytest.fail("the keyboard does not reach it")

        expect(page.locator("#sign-in")).to_be_visible()
        expect(page.locator("#page-status")).to_be_empty()
        sign_in("wrong")
        expect(page.locator("#page-status")).to_contain_text("send a valid token")
        sign_in("look")
        tab_to(page.get_by_role("link", name="s", exact=True))
        page.keyboard.press("Enter")
        tab_to(page.locator("#add-rows input[type=file]"))
        with page.expect_file_chooser():
            page.keyboard.press("Space")
        tab_to(page.get_by_label("Components"))
        page.keyboard.type("3\n")
        expect(page.locator("#fit .error")).to_contain_text("this token may not do that")
        page.get_by_role("button", name="Token").press("Enter")
        sign_in("all")
        tab_to(page.get_by_label("Components"))
        page.keyboard.type("3\n")
        expect(page.locator("#fit .error")).to_contain_text("n_components is 3, but the rank is 2")
        take_refusals(page)
        page.goto("about:blank")


def test_a_job_shows_its_progress_and_then_its_end(page, service, tmp_path):
    zarr.create_array(tmp_path / "a.zarr", data=correlated(400, 3), chunks=(100, 3))
    (chunk := tmp_path / "a.zarr/c/2/0").unlink()
    os.mkfifo(chunk)
    service.stream("s").start_import(tmp_path / "a.zarr")
    page.goto(f"{service.url}/#/s")
    expect(page.locator("#jobs li")).to_contain_text("50%")
    os.close(os.open(chunk, os.O_RDWR))
    expect(page.locator("#jobs .error")).to_contain_text("c/2/0")
    zarr.create_array(tmp_path / "b.zarr", data=correlated(400, 3))
    service.stream("s").imported(tmp_path / "b.zarr")
    expect(page.locator("#stream-facts")).to_contain_text("400 rows")


def test_large_data_on_a_dark_phone(page, service, tmp_path):
    page.set_viewport_size({"width": 360, "height": 740})
    page.emulate_media(color_scheme="dark")
    rows = np.random.default_rng(0).normal(size=(40, 5000))
    ok(service.stream("wide").post("models", to_zip(es.fit(rows))), 201)
    page.goto(f"{service.url}/#/wide")
    expect(figure(page, "loadings")).to_contain_text("The 30 strongest of 5,000 columns.")
    stream = service.stream("tall")
    stream.add(FRAME.to_csv(index=False))
    stream.fit(n_components=2)
    pd.DataFrame(correlated(100_000, 4), columns=list("abcd")).to_csv(
        tmp_path / "rows.csv", index=False
    )
    page.goto(f"{service.url}/#/tall")
    expect(page.locator("#model-facts")).to_contain_text("90 rows")
    page.locator("#look input[type=file]").set_input_files(tmp_path / "rows.csv")
    expect(figure(page, "scores")).to_contain_text("A sample: 4,000 of 100,000 rows")
    expect(tick := figure(page, "scores").locator(".xtick text").first).to_have_css(
        "fill", "rgb(228, 231, 235)"
    )
    page.emulate_media(color_scheme="light")
    expect(tick).to_have_css("fill", "rgb(29, 33, 39)")
    assert page.evaluate("document.documentElement.scrollWidth") == 360
