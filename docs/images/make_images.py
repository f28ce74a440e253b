"""Makes the tutorial's images again, by running its examples: python -m docs.images.make_images"""

import io
import shutil
import tempfile
from pathlib import Path

from PIL import Image
from playwright.sync_api import Page, sync_playwright

from tests.support.manual import run_examples
from tests.support.review_page import go_to, open_review, press

HERE = Path(__file__).parent


def save_small(source: Path | io.BytesIO, name: str) -> None:
    image = Image.open(source).convert("RGB").quantize(256, Image.Quantize.FASTOCTREE)
    image.save(HERE / name, optimize=True)


def shoot_report(page: Page, demo: Path) -> None:
    page.goto((demo / "report.html").as_uri())
    first_episode = page.locator(".sample").first.bounding_box()
    top = {"x": 0, "y": 0, "width": page.viewport_size["width"], "height": first_episode["y"] + first_episode["height"]}
    save_small(io.BytesIO(page.screenshot(full_page=True, clip=top)), "inspect.png")


def shoot_review(page: Page, demo: Path) -> None:
    open_review(page, demo / "review")
    press(page, "d", "d", "ArrowUp", "ArrowUp")
    go_to(page, 80)
    page.wait_for_function("[...document.querySelectorAll('video')].every(one => one.readyState > 1 && !one.seeking)")
    save_small(io.BytesIO(page.screenshot()), "review.png")


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        for _, result in run_examples("docs/tutorial.md", Path(folder)):
            print(result.stdout)
            result.check_returncode()
        demo = Path(folder) / "demo"
        save_small(demo / "batch.png", "batch.png")
        program = shutil.which("chromium") or shutil.which("chromium-browser")
        browser = playwright.chromium.launch(executable_path=program, args=["--host-resolver-rules=MAP * ~NOTFOUND"])
        page = browser.new_page(offline=True, viewport={"width": 1280, "height": 860})
        shoot_report(page, demo)
        shoot_review(page, demo)


if __name__ == "__main__":
    main()
