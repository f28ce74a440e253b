"""Settings from `make test-interop`, and a browser."""

import shutil

import pytest

from tests.support.helpers import real_data, setting


@pytest.fixture(scope="session")
def lerobot_pythons():
    """The Python of the lerobot release that reads each format version."""
    return {version: setting(f"LEROBOT_{version[1]}_PYTHON", "a Python with lerobot") for version in ("v3.0", "v2.1")}


@pytest.fixture(scope="session")
def reference():
    return setting("REFERENCE", "the folder of the reference scripts")


@pytest.fixture(scope="session")
def real():
    return real_data()


@pytest.fixture
def page():
    """A tab of Chromium that reaches no host. The test fails if a script of the page does."""
    from playwright.sync_api import sync_playwright

    if not (program := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=["--host-resolver-rules=MAP * ~NOTFOUND"])
        page, errors = browser.new_page(offline=True, viewport={"width": 1440, "height": 900}), []
        page.on("pageerror", lambda error: errors.append(error.message))
        yield page
        browser.close()
    assert errors == []
