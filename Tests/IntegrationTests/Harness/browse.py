"""Uses the dashboard in Chromium, by keyboard: browse.py URL TOKEN HOSTILE_TEXT.

It prints a word whenever the test has something to do at the broker, and waits for a line in answer.
"""

import sys

from selenium import webdriver
from selenium.common.exceptions import TimeoutException
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.chrome.service import Service
from selenium.webdriver.support.ui import WebDriverWait

url, token, hostile = sys.argv[1:]
options = webdriver.ChromeOptions()
for flag in [
    "headless=new",
    "no-sandbox",
    "no-proxy-server",
    "disable-dev-shm-usage",
    "window-size=1400,900",
]:
    options.add_argument("--" + flag)
browser = webdriver.Chrome(service=Service("/usr/bin/chromedriver"), options=options)


def run(script):
    return browser.execute_script("return " + script)


def expect(selector, text):
    shown = f"[...document.querySelectorAll('{selector}')].map(e => e.innerText).join('|')"
    try:
        WebDriverWait(browser, 60, 0.05).until(lambda _: text in run(shown))
    except TimeoutException:
        sys.exit(f"{selector} shows {run(shown)!r}, not {text!r}")


def press(*keys):
    ActionChains(browser).send_keys(*keys).perform()


def choose(label):
    for _ in range(30):
        if run("document.activeElement.innerText").startswith(label):
            return press(Keys.ENTER)
        press(Keys.TAB)
    sys.exit(f"the keyboard does not reach {label}")


def hand_over(word):
    print(word, flush=True)
    input()


def background(scheme):
    features = [{"name": "prefers-color-scheme", "value": scheme}]
    browser.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": features})
    return run("getComputedStyle(document.body).backgroundColor")


try:
    browser.get(url.replace("://", f"://anyone:{token}@"))
    expect("#queues [data-title=Acked]", "501")
    expect("#workers td:first-child", f"w1{hostile}|w2{hostile}|w3{hostile}")
    assert not run("performance.getEntries().some(e => e.name.includes('api/dead'))")
    choose("Dead letters")
    expect("#letters b", hostile)
    expect("#letters .error", "cannot decode")
    choose("Body")
    expect("#letters details pre", hostile)
    assert run("document.images.length") == 0 and browser.title == "Warren"
    choose("Replay all")
    browser.switch_to.alert.accept()
    expect("#dead-note", "Replayed 1.")
    press(Keys.ESCAPE)
    expect("#queues [data-title=Acked]", "502")
    hand_over("replayed")

    choose("Resize")
    press("7", Keys.ENTER)
    expect("#outcome", "on 3 workers")
    expect("#jobs [data-title=Job]", "chore")
    hand_over("resized")

    assert background("dark") != background("light")
    phone = {"width": 360, "height": 740, "deviceScaleFactor": 2, "mobile": True}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", phone)
    assert run("document.documentElement.scrollWidth") <= 360
    choose("Pause")
    expect("#queues .state", "paused")
    assert run("document.activeElement.innerText") == "Resume"
    assert run("performance.getEntriesByType('resource').every(e => new URL(e.name).host == location.host)")
    hand_over("paused")
    expect("#trouble", "The broker is away")
    hand_over("away")
    expect("#health", "live")
    hand_over("back")
    expect("#trouble", "does not answer")
finally:
    browser.quit()
