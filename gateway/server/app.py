"""The web application around a gateway."""

from functools import lru_cache
from importlib.metadata import version

from fastapi import Depends, FastAPI
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.middleware.cors import CORSMiddleware

from doorward.gateway.server import errors
from doorward.gateway.server.api import (
    agents,
    anthropic_messages,
    audio,
    chatbot,
    console,
    documents,
    follow_ups,
    health,
    inbox,
    news,
    openai_chat,
    openapi,
    responses,
    tools,
    webhooks,
)
from doorward.gateway.server.api.request_logging import RequestLogging, behind_proxies
from doorward.gateway.server.assembly import Gateway
from doorward.gateway.server.dependencies import refuse_repeated_parameters
from doorward.gateway.server.mcp import routes as mcp
from doorward.gateway.server.web import demo, pages


def create_app(gateway: Gateway) -> FastAPI:
    app = FastAPI(
        title="Doorward",
        version=version("doorward"),
        lifespan=lambda _app: gateway.running(),
        docs_url=None,  # Both pages would load scripts from a third party.
        redoc_url=None,
        # The framework's own would record paths and the text of exceptions.
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
        redirect_slashes=False,
        responses=errors.RESPONSES,
        generate_unique_id_function=lambda route: route.name,
    )
    app.state.gateway = gateway
    # A request is tried against the routes in this order, so the busiest come first.
    for routes in (openai_chat, responses):
        app.include_router(routes.router, prefix="/v1")
    with_queries = [Depends(refuse_repeated_parameters)]
    app.include_router(chatbot.router, dependencies=with_queries)
    for routes in (anthropic_messages, tools, mcp):
        app.include_router(routes.router)
    for routes in (openai_chat, responses):
        app.include_router(routes.router, prefix="/openai/v1", include_in_schema=False)
    for routes in (news, console, agents, inbox, audio):
        app.include_router(routes.router, dependencies=with_queries)
    for routes in (health, follow_ups, webhooks, documents):
        app.include_router(routes.router)
    app.include_router(pages.router, include_in_schema=False)
    if gateway.demo:
        app.include_router(demo.router, include_in_schema=False)
    document = lru_cache(1)(lambda pack: openapi.document(app, pack))
    app.openapi = lambda: document(gateway.policy.pack)  # type: ignore[method-assign]
    app.add_exception_handler(HTTPException, errors.translate)
    app.add_exception_handler(RequestValidationError, errors.translate)
    app.add_middleware(errors.ErrorMiddleware)
    if origins := gateway.settings.cors_origins:
        app.add_middleware(
            CORSMiddleware,
            allow_origins=origins,
            allow_methods=["GET", "POST", "DELETE"],
            allow_headers=["*"],
            expose_headers=["*"],
        )
    app.add_middleware(RequestLogging, gateway.observer)
    if proxies := gateway.settings.trusted_proxies:
        app.add_middleware(behind_proxies, list(proxies))
    return app
