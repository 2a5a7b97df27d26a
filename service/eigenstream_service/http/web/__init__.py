"""The web page: static files that use the public API."""

from pathlib import Path

from fastapi import FastAPI, Request, Response
from fastapi.responses import FileResponse
from starlette.exceptions import HTTPException

from eigenstream.plots.reports import ASSETS, plotly_script
from eigenstream_service.http.auth import PAGE_ASSETS

_FOLDER = Path(__file__).parent
_HEADERS = {
    # Plotly's 3-D needs eval, and its drawing needs inline styles.
    "Content-Security-Policy": (
        "default-src 'self'; script-src 'self' 'unsafe-eval'; style-src 'self' 'unsafe-inline'; "
        "img-src 'self' data: blob:; frame-ancestors 'none'; form-action 'none'"
    ),
    "Cache-Control": "no-cache",
}


def add_page(api: FastAPI) -> None:
    own = [path for path in _FOLDER.iterdir() if path.suffix in (".js", ".css", ".svg")]
    files = {path.name: path for path in (*own, *ASSETS.iterdir(), plotly_script())}

    @api.get("/", include_in_schema=False)
    async def page() -> Response:
        return FileResponse(_FOLDER / "index.html", headers=_HEADERS)

    @api.get(PAGE_ASSETS + "/{name}", include_in_schema=False)
    async def asset(name: str, request: Request) -> Response:
        if name not in files:
            raise HTTPException(404)
        response = FileResponse(files[name], headers=_HEADERS, stat_result=files[name].stat())
        is_cached = request.headers.get("if-none-match") == response.headers["etag"]
        return Response(status_code=304) if is_cached else response
