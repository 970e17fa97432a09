import subprocess
from pathlib import Path

import pytest
from starlette.staticfiles import StaticFiles

from tests.support import servers
from tests.support.world import serving

EXAMPLE = Path(__file__).parents[2] / "examples/react"


@pytest.fixture(scope="session")
def bundles(tmp_path_factory):
    """The React example and the npm SDKs, built for a browser."""
    esbuild = EXAMPLE / "node_modules/.bin/esbuild"
    if not esbuild.exists():
        servers.missing("The React example (`npm install` in examples/react)")
    folder = tmp_path_factory.mktemp("site")
    entries = [EXAMPLE / "main.jsx", Path(__file__).with_name("sdks.js")]
    options = ["--bundle", "--jsx=automatic", "--entry-names=[name]", f"--outdir={folder}"]
    env = {"NODE_PATH": str(EXAMPLE / "node_modules")}
    subprocess.run([esbuild, *entries, *options], check=True, capture_output=True, env=env)
    (folder / "index.html").write_text((EXAMPLE / "index.html").read_text())
    (folder / "sdks.html").write_text('<!doctype html><script src="sdks.js"></script>')
    return folder


@pytest.fixture(scope="session")
async def site(bundles):
    """Their URL, which is another origin than any gateway's."""
    async with serving(StaticFiles(directory=bundles, html=True)) as url:
        yield url
