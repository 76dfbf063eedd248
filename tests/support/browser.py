"""A real Chromium that reaches only loopback."""

import os
import shutil

import pytest

from support.servers import require_program

FLAGS = [
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update"),
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


@pytest.fixture
def page():
    from playwright.sync_api import expect, sync_playwright

    require_program("chromium")
    is_root = hasattr(os, "geteuid") and os.geteuid() == 0
    with sync_playwright() as driver:
        browser = driver.chromium.launch(
            executable_path=shutil.which("chromium"), args=FLAGS, chromium_sandbox=not is_root
        )
        page = browser.new_page(viewport={"width": 1280, "height": 1200})
        page.set_default_timeout(180_000)
        expect.set_options(timeout=180_000)
        yield page
        browser.close()
