"""The official MCP SDK's client, for tests that are not asynchronous."""

import contextlib
from urllib.parse import urlencode, urlsplit

import httpx2
from anyio.from_thread import start_blocking_portal
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client

from support.server import AIRLOCK
from support.waiting import patience


def text_of(result):
    return "\n".join(each.text for each in result.content if each.type == "text")


class Model:
    """Calls tools as a model would. The sandboxes that it makes are in `made`."""

    def __init__(self, portal, client):
        self.portal, self.client, self.made = portal, client, []

    def start(self, tool, on_progress=None, **arguments):
        return self.portal.start_task_soon(
            lambda: self.client.call_tool(tool, arguments, progress_callback=on_progress)
        )

    def call(self, tool, **arguments):
        return self.start(tool, **arguments).result()

    def result(self, tool, **arguments):
        result = self.call(tool, **arguments)
        assert not result.is_error, text_of(result)
        return result

    def text(self, tool, **arguments):
        return text_of(self.result(tool, **arguments))

    def data(self, tool, **arguments):
        return self.result(tool, **arguments).structured_content

    def refusal(self, tool, **arguments):
        result = self.call(tool, **arguments)
        assert result.is_error, text_of(result)
        return text_of(result)

    def tools(self):
        return self.portal.call(self.client.list_tools).tools

    def create(self, **arguments):
        self.made.append(self.data("create_sandbox", **arguments)["sandbox"])
        return self.made[-1]

    def fork(self, sandbox, **arguments):
        children = self.data("fork", sandbox=sandbox, **arguments)["sandboxes"]
        self.made += children
        return children

    def listed(self):
        return {each["sandbox"] for each in self.data("list_sandboxes")["sandboxes"]}

    def run(self, sandbox, command, **arguments):
        """Its stdout."""
        arguments = {"timeout": min(patience(), 600)} | arguments
        text = self.text("run_command", sandbox=sandbox, command=command, **arguments)
        return text.removeprefix("[stdout]\n").removesuffix("[exit code 0]")


class InTurns(httpx2.AsyncHTTPTransport):
    """A load balancer that sends no two requests in a row to the same port."""

    def __init__(self, ports):
        super().__init__()
        self.ports = list(ports)

    async def handle_async_request(self, request):
        self.ports.append(self.ports.pop(0))
        request.url = request.url.copy_with(port=self.ports[0])
        return await super().handle_async_request(request)


@contextlib.asynccontextmanager
async def over_http(server, options, ports):
    headers = {"Authorization": f"Bearer {server.access['apiKey']}"}
    query = urlencode([(name, "true" if value is True else value) for name, value in options])
    transport = InTurns(ports or [urlsplit(server.url).port])
    async with (
        httpx2.AsyncClient(headers=headers, timeout=patience(), transport=transport) as http,
        streamable_http_client(f"{server.url}/mcp?{query}", http_client=http) as streams,
    ):
        yield streams


def over_stdio(server, options):
    flags = [f"--{name}" if value is True else f"--{name}={value}" for name, value in options]
    return StdioServerParameters(
        command=AIRLOCK, args=["mcp", *flags], env=server.local_environment()
    )


@contextlib.contextmanager
def connect(server, transport="http", mode="auto", ports=None, **named):
    """The other arguments are the options of `airlock mcp`. A list repeats one."""
    options = [
        (name.replace("_", "-"), value)
        for name, values in named.items()
        for value in (values if isinstance(values, list) else [values])
    ]
    way = over_http(server, options, ports) if transport == "http" else over_stdio(server, options)
    client = Client(way, mode=mode, read_timeout_seconds=patience(600))
    with start_blocking_portal() as portal, portal.wrap_async_context_manager(client):
        model = Model(portal, client)
        try:
            yield model
        finally:
            for each in model.made:
                server.api("DELETE", f"/sandboxes/{each}")
