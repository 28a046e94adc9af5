"""The HTTP API."""

import asyncio
import contextlib

from aiohttp import web
from aiohttp.typedefs import Handler

from . import events
from .contexts import Context, Contexts, TooMany
from .fields import Fields, refuse
from .kernel import Cell, KernelDied

MAX_BODY_BYTES = 64 << 20
KEEPALIVE_SECONDS = 5
CONTEXTS = web.AppKey("contexts", Contexts)

routes = web.RouteTableDef()


def application(contexts: Contexts) -> web.Application:
    app = web.Application(client_max_size=MAX_BODY_BYTES, middlewares=[explain_failures])
    app[CONTEXTS] = contexts
    app.add_routes(routes)
    return app


@web.middleware
async def explain_failures(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except TooMany as error:
        raise web.HTTPTooManyRequests(text=str(error)) from error
    except KernelDied as error:
        raise web.HTTPInternalServerError(text=str(error)) from error


def find(request: web.Request, context_id: str) -> Context:
    if context := request.app[CONTEXTS].by_id.get(context_id):
        return context
    raise web.HTTPNotFound(text=f"there is no context {context_id!r}")


def describe(context: Context) -> dict[str, str]:
    return {"id": context.id, "language": context.language.name, "cwd": context.cwd}


@routes.get("/health")
async def health(request: web.Request) -> web.Response:
    if not request.app[CONTEXTS].is_warm:
        raise web.HTTPServiceUnavailable(text="the kernels have not started")
    return web.json_response("OK")


@routes.get("/contexts")
async def list_contexts(request: web.Request) -> web.Response:
    return web.json_response([describe(each) for each in request.app[CONTEXTS].by_id.values()])


@routes.post("/contexts")
async def create_context(request: web.Request) -> web.Response:
    fields = Fields(await request.read())
    context = await request.app[CONTEXTS].create(fields.language(), fields.cwd())
    return web.json_response(describe(context))


@routes.post("/contexts/{id}/restart")
async def restart_context(request: web.Request) -> web.Response:
    await find(request, request.match_info["id"]).restart()
    return web.Response()


@routes.delete("/contexts/{id}")
async def remove_context(request: web.Request) -> web.Response:
    request.app[CONTEXTS].remove(find(request, request.match_info["id"]))
    return web.Response()


@routes.post("/execute")
async def execute(request: web.Request) -> web.StreamResponse:
    fields = Fields(await request.read())
    cell = Cell(fields.code(), fields.variables())
    if context_id := fields.text("context_id"):
        if fields.text("language"):
            raise refuse("give context_id or language, not both")
        context = find(request, context_id)
    else:
        context = request.app[CONTEXTS].default(fields.language())

    response = web.StreamResponse(headers={"Content-Type": "application/x-ndjson"})

    async def emit(event: events.Event) -> None:
        await response.write(events.encode(event))

    async def keep_alive() -> None:
        with contextlib.suppress(ConnectionError):
            while True:
                await asyncio.sleep(KEEPALIVE_SECONDS)
                await emit({"type": "keepalive"})

    async with context.place_in_line():
        await response.prepare(request)
        keeper = asyncio.create_task(keep_alive())
        try:
            with contextlib.suppress(ConnectionError):
                await context.execute(cell, emit)
                await emit({"type": "end_of_execution"})
        finally:
            keeper.cancel()
    return response
