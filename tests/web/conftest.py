import pytest
from support.front import BUILD, REPOSITORY

from bench.web.browser import chromium, site


@pytest.fixture(scope="session")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture(scope="session")
def files(tmp_path_factory):
    """A folder that is served as /files."""
    return tmp_path_factory.mktemp("files")


@pytest.fixture(scope="session")
def folders(files):
    return {"tests": REPOSITORY / "tests/web", "build": BUILD / "web", "files": files}


@pytest.fixture(scope="session")
def url(folders):
    with site(folders) as url:
        yield url


@pytest.fixture
def page(browser, url):
    """An empty, cross-origin isolated page."""
    page = browser.new_page()
    page.goto(f"{url}/bench/empty.html")
    yield page
    page.close()


@pytest.fixture(params=["fixed", "relaxed"])
def simd(request):
    return request.param
