"""Starts the system's Firefox, which Playwright cannot drive, through Mozilla's geckodriver."""

import contextlib
import shutil

from selenium import webdriver

from hack.tools import tool


@contextlib.contextmanager
def firefox(download_folder):
    options = webdriver.FirefoxOptions()
    program = shutil.which("firefox-esr") or shutil.which("firefox")
    assert program, "this test needs Firefox on the PATH"
    options.binary_location = program
    options.add_argument("-headless")
    # The value 2 means the folder that the next preference names.
    options.set_preference("browser.download.folderList", 2)
    options.set_preference("browser.download.dir", str(download_folder))
    with webdriver.Firefox(options, webdriver.FirefoxService(str(tool("geckodriver")))) as driver:
        driver.set_window_size(1400, 900)
        yield driver
