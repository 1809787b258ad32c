"""MLflow's server, in this process and on loopback, behind a secret.

The secret is the first part of every address, and MLflow's pages use relative ones. A cookie would not do: a browser
sends it to every port of the machine, other users' included.
"""

import json
import logging
import os
import re
import secrets
import socket
import warnings
from collections.abc import Callable
from pathlib import Path

import uvicorn
from starlette.datastructures import MutableHeaders
from starlette.responses import HTMLResponse, PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from raydebias.errors import RaydebiasError
from raydebias.record.paths import Paths
from raydebias.tracking.mirror import Tracker
from raydebias.tracking.store import import_mlflow, tracking_uri

# Only the paths that show and annotate runs and models are served. The Assistant, jobs, scorers, webhooks and the AI
# gateway can run commands or reach other machines, and so may whatever a later MLflow adds.
_SERVED = re.compile(
    r"""/(
        health | version | graphql | static-files/.+ | (model-versions/)?get-artifact
        | (ajax-)?api/[23]\.0/mlflow/(
            (experiments|runs|metrics|artifacts|logged-models|registered-models|model-versions|traces|datasets)
            (?!/create-promptlab-run)(/.+)?
            | upload-artifact | server-info | ui-telemetry | gateway-proxy
        )
    )""",
    re.VERBOSE,
)
_SWITCHED_OFF = ("MLFLOW_SERVER_ENABLE_JOB_EXECUTION", "MLFLOW_ENABLE_AI_GATEWAY")
_STOP_SECONDS = 2


class _Guard:
    """Passes on to MLflow only the requests that have the secret and a listed path."""

    def __init__(self, app: ASGIApp, page: str, secret: str) -> None:
        self.app = app
        self.page = page
        self.secret = secret

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_without_referrer(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message)["Referrer-Policy"] = "same-origin"
            await send(message)

        prefix = f"/{self.secret}"
        path = scope["path"][len(prefix) :]
        if not secrets.compare_digest(scope["raw_path"][: len(prefix) + 1], f"{prefix}/".encode()):
            responder: ASGIApp = PlainTextResponse("Open the link that `raydebias ui` printed.", 403)
        elif path == "/":
            responder = HTMLResponse(self.page)
        elif not _SERVED.fullmatch(path):
            responder = PlainTextResponse("`raydebias ui` does not serve this part of MLflow.", 403)
        else:
            responder = self.app
            scope = {**scope, "path": path, "raw_path": scope["raw_path"][len(prefix) :]}
        await responder(scope, receive, send_without_referrer)


def _script(tracker: Tracker) -> str:
    """page.js, after the constants that it reads."""
    constants = {"STUDY": tracker.manifest.id, "EXPERIMENT": tracker.experiment, "OPENING_VIEW": tracker.opening_view()}
    definitions = "".join(f"const {name} = {json.dumps(value)};\n" for name, value in constants.items())
    definitions = definitions.replace("<", r"\u003c")  # so that no value can end the script
    return f"<script>{{{definitions}{Path(__file__).with_name('page.js').read_text('utf-8')}}}</script>"


def _mlflow_app_and_page(uri: str, artifacts: Path, script: str) -> tuple[ASGIApp, str]:
    os.environ |= dict.fromkeys(_SWITCHED_OFF, "false")
    os.environ.pop("MLFLOW_DEPLOYMENTS_TARGET", None)  # the runs table asks gateway-proxy, which then leads nowhere
    import_mlflow()
    logging.getLogger("mlflow").setLevel(logging.CRITICAL)  # its pages try things that fail in ordinary use
    with warnings.catch_warnings(action="ignore"):  # MLflow uses names that Starlette has deprecated
        from mlflow.server.fastapi_app import app, flask_app
        from mlflow.server.handlers import initialize_backend_stores

    initialize_backend_stores(uri, uri, artifacts.resolve().as_uri())
    page = Path(flask_app.static_folder, "index.html").read_text("utf-8")
    style = Path(__file__).with_name("page.css").read_text("utf-8")
    return app, page.replace("</head>", f"{script}<style>{style}</style></head>")


def listen(port: int) -> socket.socket:
    try:
        return socket.create_server(("127.0.0.1", port))
    except OSError as error:
        cause = os.strerror(error.errno or 0)
        raise RaydebiasError(f"Cannot listen on port {port} ({cause}). Choose another with --port.") from error


def run_server(listener: socket.socket, tracker: Tracker, announce: Callable[[str], None]) -> None:
    """Serves until a signal comes. `announce` gets the address, which holds the secret."""
    secret = secrets.token_hex(16)
    app, page = _mlflow_app_and_page(tracking_uri(tracker.home), Paths(tracker.home).artifacts, _script(tracker))
    config = uvicorn.Config(
        _Guard(app, page, secret),
        lifespan="off",  # at its start, MLflow would delete other servers' Assistant sessions and containers
        ws="none",  # a websocket's handshake is then a request like any other
        access_log=False,  # it would hold the secret
        log_level="critical",
        proxy_headers=False,
        timeout_graceful_shutdown=_STOP_SECONDS,
    )
    announce(f"http://127.0.0.1:{listener.getsockname()[1]}/{secret}")
    uvicorn.Server(config).run([listener])
