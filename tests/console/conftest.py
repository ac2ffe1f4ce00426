import shutil

import pytest

pytest.register_assert_rewrite("console.serving")

from console.serving import Console  # noqa: E402

_QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


@pytest.fixture
def console(yard):
    console = Console(yard)
    yield console
    console.stop()


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import expect, sync_playwright

    chromium = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    assert chromium, "these tests need Chromium on PATH"
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=_QUIET)
        yield browser
        browser.close()


@pytest.fixture
def expect(browser):
    from playwright.sync_api import expect

    return expect


@pytest.fixture
def page(browser, console):
    """Fails the test on a script's error, a breach of the policy, an alert or a request to anywhere else."""
    context = browser.new_context(viewport={"width": 1360, "height": 900})
    faults = []
    context.on("weberror", lambda error: faults.append(error.error.stack))
    context.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
    context.on(
        "request", lambda request: request.url.startswith(console.origin) or faults.append(request.url)
    )
    context.on(
        "console",
        lambda said: said.type == "error" and "Failed to load" not in said.text and faults.append(said.text),
    )
    page = context.new_page()
    yield page
    context.close()
    assert faults == []
